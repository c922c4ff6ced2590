"""A file's cells as text under its header, and which of its rows are data."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, zip_longest

import pandas as pd

from tyndall_tables.readers.layout import ClockLayout
from tyndall_tables.readers.load.header import Header, Row
from tyndall_tables.readers.values import NUMBER

SAMPLE_ROWS = 500
MAX_COLUMNS = 5000
NO_TABLE = "no table found: it needs a header, and rows with a time and a value under it"
LIKE_A_TIME = r"^\W*\d|\d\d:\d\d|\b\d{4}\b"


@dataclass(frozen=True)
class RawTable:
    header: Header
    sample: list[Row]  # The first rows.
    # Reads some columns afresh, in frames of text labelled by position, and counts broken rows.
    chunks: Callable[[Sequence[int], Counter[str]], Iterator[pd.DataFrame]]

    @cached_property
    def cells(self) -> list[list[str]]:
        """The sample's cells that are not empty, by column."""
        columns = zip_longest(*self.sample, [""] * len(self.header.written))
        return [list(filter(None, column)) for column in columns]

    def holds_numbers(self, column: int) -> bool:
        return any(map(NUMBER.fullmatch, self.cells[column]))

    def without_footer(self, clock: ClockLayout) -> "RawTable":
        """Keep the last lines of a short file from passing for a sample of its columns."""
        timed = _has_time(frame_of(self.sample, clock.columns), clock)
        return replace(self, sample=list(compress(self.sample, timed)))

    def data(
        self,
        clock: ClockLayout,
        texts: Iterable[int],
        dropped: Counter[str],
        numbers: Iterable[int] = (),
    ) -> Iterator[pd.DataFrame]:
        """Chunks of the rows that have a time, with the columns of the `clock` and those given."""
        stripped, under_own_header = {*clock.columns, *texts}, True
        for cells in self.chunks(sorted({*stripped, *numbers}), dropped):
            for column in stripped:
                cells[column] = cells[column].str.strip()
            timed = _has_time(cells, clock)
            if len(cells) and not (timed.all() and under_own_header):
                # Downloads may go on with a table of other pollutants in the same columns.
                untimed = cells[~timed].apply(lambda column: column.str.strip())
                headers = self._headers_among(untimed, clock)
                own = headers.reindex(cells.index).ffill().fillna(under_own_header).astype(bool)
                under_own_header = bool(own.iloc[-1])
                dropped["with no time"] += (untimed != "").any(axis="columns").sum() - len(headers)
                dropped["under another header"] += (timed & ~own).sum()
                cells = cells[timed & own]
            if len(cells):
                yield cells

    def _headers_among(self, rows: pd.DataFrame, clock: ClockLayout) -> "pd.Series[bool]":
        """For each row that names the time column again, whether it is this table's header."""
        written, dates = self.header.written, rows[clock.date[0]]
        headers = rows[(dates == written[clock.date[0]]) & (dates != "")]
        return headers.eq([written[int(column)] for column in headers.columns]).all(axis="columns")


def _has_time(cells: pd.DataFrame, clock: ClockLayout) -> "pd.Series[bool]":
    timed, dates = cells[clock.columns[-1]].str.contains(LIKE_A_TIME), cells[clock.date[0]]
    return timed & dates.str.contains(r"\d|^$") if len(clock.columns) > 1 else timed


def frame_of(rows: Sequence[Row], columns: Sequence[int]) -> pd.DataFrame:
    cells = {c: [row[c] if c < len(row) else "" for row in rows] for c in columns}
    return pd.DataFrame(cells, dtype="str")


def in_memory(header: Header, rows: list[Row]) -> RawTable:
    return RawTable(header, rows[:SAMPLE_ROWS], lambda columns, _: iter([frame_of(rows, columns)]))
