"""CSV and its kin, streamed in blocks so that a year at 1 Hz fits in memory."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any, TextIO

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from tyndall_shared.errors import TyndallError
from tyndall_tables.readers.formatting import quoted
from tyndall_tables.readers.layout import AbsentError
from tyndall_tables.readers.load.header import Header, HeaderFinder, Row, find_header, is_date
from tyndall_tables.readers.load.raw_table import (
    MAX_COLUMNS,
    NO_TABLE,
    SAMPLE_ROWS,
    RawTable,
    frame_of,
)
from tyndall_tables.readers.sources import MISSING_HEADERS

BLOCK_CHARACTERS = 2**23
MAX_LINE_CHARACTERS = 100_000
MAX_OVERLONG_SHARE = 0.05


def load_delimited(open_text: Callable[[], TextIO], find: HeaderFinder = find_header) -> RawTable:
    """The separator is the one that sets dates apart, and then the one that gives most columns."""
    with open_text() as stream:
        lines = list(islice(iter(lambda: _line(stream), ""), SAMPLE_ROWS))
    if not any(line.strip() for line in lines):
        raise AbsentError("it is empty")
    marks = [mark for mark in "\t;,|" if any(mark in line for line in lines)]
    tables = [table for mark in marks if (table := _separated(open_text, lines, mark, find))]
    if not tables and (spaced := _separated(open_text, lines, " ", find)):
        tables = [spaced] if len(spaced.sample[0]) == len(spaced.header.written) else []
    if not tables:
        raise AbsentError(NO_TABLE)
    return max(tables, key=lambda t: (any(map(is_date, t.sample[0])), len(t.header.written)))


def _separated(
    open_text: Callable[[], TextIO], lines: list[str], mark: str, find: HeaderFinder
) -> RawTable | None:
    reader, rows, line_numbers = _csv_reader(lines, mark), [], [0]
    for row in reader:
        if len(row) > MAX_COLUMNS and mark != " ":
            raise TyndallError(f"it has more than the limit of {MAX_COLUMNS:,} columns")
        rows.append([cell.strip() for cell in row[:MAX_COLUMNS]])
        line_numbers.append(reader.line_num)
    known = [names for pattern, names in MISSING_HEADERS.items() if re.match(pattern, lines[0])]
    found = (Header(known[0]), 0) if known else find(rows)
    if found is None:
        return None
    header, start = found
    width = len(header.written)

    def chunks(columns: Sequence[int], dropped: Counter[str]) -> Iterator[pd.DataFrame]:
        with open_text() as stream:
            for _ in range(line_numbers[start]):
                _line(stream)
            while block := _block(stream):
                frame = _parse_fast(block, mark, width, max(width, len(rows[start])), columns)
                if frame is None:
                    frame = frame_of(_parse_ragged(block, mark, width, dropped), columns)
                yield frame

    return RawTable(header, rows[start:], chunks)


def _csv_reader(lines: list[str], mark: str) -> Any:
    lines = [line.strip() for line in lines] if mark == " " else lines
    return csv.reader(lines, delimiter=mark, skipinitialspace=True)


def _line(stream: TextIO) -> str:
    line = stream.readline(MAX_LINE_CHARACTERS + 1)
    if len(line) > MAX_LINE_CHARACTERS:
        raise TyndallError(f"a line is longer than the limit of {MAX_LINE_CHARACTERS:,} characters")
    return line


def _block(stream: TextIO) -> str:
    block = stream.read(BLOCK_CHARACTERS) + _line(stream)
    if '"' in block and block.count('"') % 2:  # A quoted cell may run over several lines.
        for _ in range(SAMPLE_ROWS):
            block += (line := _line(stream))
            if not line or line.count('"') % 2:
                break
    return block


def _parse_fast(
    block: str, mark: str, width: int, fields: int, columns: Sequence[int]
) -> pd.DataFrame | None:
    """Arrow's parser is ten times as fast as Python's, but takes only rows of one length.

    Rows may have more `fields` than the header's `width`, if those are empty.
    """
    if mark == " " or ('"' in block and f'{mark} "' in block):
        return None
    names, data = [str(column) for column in range(fields)], block.encode()
    wanted = [names[column] for column in columns] + names[width:]
    with suppress(pa.ArrowInvalid):
        frame: pd.DataFrame = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=len(data) + 1
            ),
            pyarrow.csv.ParseOptions(delimiter=mark),
            pyarrow.csv.ConvertOptions(
                include_columns=wanted, column_types=dict.fromkeys(wanted, pa.large_string())
            ),
        ).to_pandas(use_threads=False)
        a_row_to_a_line = '"' not in block or len(frame) == block.rstrip().count("\n") + 1
        if a_row_to_a_line and all((frame.pop(name) == "").all() for name in names[width:]):
            return frame.set_axis(list(columns), axis="columns")
    return None


def _parse_ragged(block: str, mark: str, width: int, dropped: Counter[str]) -> list[Row]:
    lines = [line for line in io.StringIO(block) if line != "\n"]
    rows = list(_csv_reader(lines, mark))
    for cell in chain.from_iterable(rows) if len(rows) < len(lines) else ():
        if "\n" in cell.strip() and cell.count(mark) >= width - 1:  # It has swallowed a row.
            raise TyndallError(f"a quotation mark is not closed at {quoted(cell)}")
    # A logger that loses power leaves its last line, and maybe a number in it, cut short.
    if len(rows) > 1 and not block.endswith("\n") and len(rows[-1]) < min(width, len(rows[-2])):
        dropped["cut short"] += 1
        rows.pop()
    overlong = [row for row in rows if "".join(row[width:]).strip()]
    if len(overlong) > max(2, MAX_OVERLONG_SHARE * len(rows)) or len(overlong) == len(rows) > 0:
        raise TyndallError(
            f"its rows have more fields than the header's {width}, as in "
            f"{quoted(mark.join(overlong[0]))}; decimal commas need quotes or semicolons"
        )
    dropped["with more fields than the header"] += len(overlong)
    return [row for row in rows if not "".join(row[width:]).strip()] if overlong else rows
