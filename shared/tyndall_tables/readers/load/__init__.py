"""A file's cells as text, whether it is CSV, a workbook, Parquet or JSON."""

import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import IO, Any, TextIO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from tyndall_shared.errors import TyndallError
from tyndall_tables.readers.load.delimited import load_delimited
from tyndall_tables.readers.load.files import ZIP, File
from tyndall_tables.readers.load.header import Header, HeaderFinder, Row
from tyndall_tables.readers.load.json_records import JSON_OPENING, load_json
from tyndall_tables.readers.load.raw_table import (
    MAX_COLUMNS,
    NO_TABLE,
    SAMPLE_ROWS,
    RawTable,
    in_memory,
)
from tyndall_tables.readers.load.workbook import load_workbook
from tyndall_tables.readers.names import words
from tyndall_tables.readers.options import ReadOptions

MAX_LOADED_BYTES = 2**27  # Workbooks and JSON are held in memory whole.
MAX_PARQUET_ROWS, PARQUET_BLOCK_ROWS = 200_000_000, 2**17
PARQUET, OLD_EXCEL = b"PAR1", b"\xd0\xcf\x11\xe0"


def load(file: File, options: ReadOptions) -> RawTable:
    with file.open() as stream:
        magic = stream.read(4)
    if magic == PARQUET:
        table = _parquet(file)
    elif magic in (ZIP, OLD_EXCEL):
        table = load_workbook(_whole(file.open(), "a workbook"), options)
    else:
        open_text = partial(_open_text, file, options)
        with open_text() as text:
            is_json = JSON_OPENING.match(text.read(4096))
        table = load_json(_whole(open_text(), "JSON")) if is_json else load_delimited(open_text)
    if len(table.header.written) > MAX_COLUMNS:
        raise TyndallError(f"it has more than the limit of {MAX_COLUMNS:,} columns")
    return _one_row_for_each_hour(table)


def load_list(file: File, options: ReadOptions, find: HeaderFinder) -> tuple[Header, list[Row]]:
    """A short table without times, such as one of sites, which may lose no row."""
    with file.open() as stream:
        is_workbook = stream.read(4) in (ZIP, OLD_EXCEL)
    if is_workbook:
        table = load_workbook(_whole(file.open(), "a workbook"), options, find)
    else:
        text = _whole(_open_text(file, options), "such a list") + "\n"
        table = load_delimited(lambda: io.StringIO(text), find)
    dropped = Counter[str]()
    chunks = list(table.chunks(range(len(table.header.written)), dropped))
    if dropped.total():
        raise TyndallError(
            "a row has more fields than the header; put a name with commas in quotes"
        )
    rows = ([cell.strip() for cell in row] for chunk in chunks for row in chunk.to_numpy())
    return table.header, [row for row in rows if any(row) and tuple(row) != table.header.written]


def _open_text(file: File, options: ReadOptions) -> TextIO:
    return io.TextIOWrapper(file.open(), options.encoding or "utf-8-sig")


def _whole(stream: IO[Any], kind: str) -> Any:
    with stream:
        content = stream.read(MAX_LOADED_BYTES + 1)
    if len(content) > MAX_LOADED_BYTES:
        raise TyndallError(
            f"it is larger than the limit of {MAX_LOADED_BYTES >> 20} MiB for {kind}; "
            "split it, or save it as CSV"
        )
    return content


def _parquet(file: File) -> RawTable:
    with file.open() as stream:
        parquet = pyarrow.parquet.ParquetFile(stream)
        if parquet.metadata.num_rows > MAX_PARQUET_ROWS:
            raise TyndallError(f"it has more than the limit of {MAX_PARQUET_ROWS:,} rows")
        kinds = {field.name: str(field.type) for field in parquet.schema_arrow}
    names = [name for name in kinds if not re.search("binary|list|struct|map|exten", kinds[name])]

    def chunks(
        columns: Sequence[int], _: Counter[str], rows: int = PARQUET_BLOCK_ROWS
    ) -> Iterator[pd.DataFrame]:
        with file.open() as stream:
            parquet = pyarrow.parquet.ParquetFile(stream, pre_buffer=False)
            for batch in parquet.iter_batches(rows, columns=[names[c] for c in columns]):
                texts = {c: batch[names[c]].cast(pa.string()).fill_null("") for c in columns}
                yield pd.DataFrame({column: text.to_pandas() for column, text in texts.items()})

    sample = next(chunks(range(len(names)), Counter(), SAMPLE_ROWS), None)
    if sample is None:
        raise TyndallError(NO_TABLE)
    return RawTable(Header(tuple(names)), sample.to_numpy().tolist(), chunks)


def _one_row_for_each_hour(table: RawTable) -> RawTable:
    """Lay out anew a table with a row for each day and a column for each hour."""

    def numbered(pattern: str) -> dict[int, int]:
        found = (re.fullmatch(pattern, words(name)) for name in table.header.written)
        return {int(match[1]): column for column, match in enumerate(found) if match}

    hours = numbered(r"(?:h|hr|hour|hora|he)? ?(\d\d?)(?: ?00){0,2} ?(?:h|時|时|시|h\1)?")
    has_clock = any(re.search(r"[1-9]\d?:\d\d", row[0]) for row in table.sample if row)
    if has_clock or sorted(hours) not in (list(range(24)), list(range(1, 25))):
        return table
    spread = {"value": hours}
    if (validity := numbered(r"v ?(\d\d?)")).keys() == hours.keys():
        spread["validity"] = validity
    every = range(len(table.header.written))
    shared = [c for c in every if all(c not in columns.values() for columns in spread.values())]
    rows = [
        [*(day[c] for c in shared), str(hour), *(day[columns[hour]] for columns in spread.values())]
        for chunk in table.chunks(every, Counter())
        for day in chunk.to_numpy()
        for hour in sorted(hours)
    ]
    names = (*(table.header.written[column] for column in shared), "hour", *spread)
    return in_memory(Header(names, notes=table.header.notes), rows)
