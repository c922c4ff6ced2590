"""Finding the header among titles, metadata, group names and rows of units."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, zip_longest

from tyndall_tables.readers.names import channel_in, is_about_time
from tyndall_tables.readers.times import is_elapsed, parse_date_time
from tyndall_tables.readers.units import unit_in
from tyndall_tables.readers.values import NUMBER

Row = list[str]

ZONE_ALONE = r"(?:\w+/[\w/]+ )?\(?(?:UTC|GMT)[-+][\d:]+\)?|\w+/UTC"
CONVINCING_ROWS = 8  # More dated rows than a file's metadata has in a run.


@dataclass(frozen=True)
class Header:
    written: tuple[str, ...]
    below: tuple[str, ...] = ()  # Units and the like, for each column.
    above: tuple[Row, ...] = ()  # Rows that name each column's group, such as its site.
    notes: tuple[str, ...] = ()  # All the lines above.

    @cached_property
    def names(self) -> list[str]:
        """A name for each column that no other has, for messages and options."""
        total, seen, names = Counter(self.written), Counter[str](), []
        for column, name in enumerate(self.written):
            seen[name] += 1
            own = [row[column] for row in self.above if row.count(row[column]) == 1]
            other = next(filter(None, own), f"{name} #{seen[name]}".strip())
            names.append(name if name and total[name] == 1 else other)
        return names

    @cached_property
    def labels(self) -> list[str]:
        """Each column's name as written, with what is below it."""
        return [
            " ".join(each).strip() for each in zip_longest(self.written, self.below, fillvalue="")
        ]

    def groups(self, column: int) -> list[str]:
        return [row[column] for row in self.above if row[column]]


# Gives the header among a file's first rows, and the number of the first row of data.
HeaderFinder = Callable[[list[Row]], tuple[Header, int] | None]


def is_date(cell: str) -> bool:
    is_amount = re.fullmatch(r"[-+]?\d*[.,]?\d*", cell)
    return 5 < len(cell) < 80 and not is_amount and parse_date_time(cell) is not None


def find_header(rows: list[Row]) -> tuple[Header, int] | None:
    """The header, and the number of the first row of data.

    The data is the first long run of rows with dates or numbers, and the header is the row above
    it that best names its columns.
    """
    is_data = {number: _is_data(row) for number, row in enumerate(rows) if any(row)}
    runs = [list(run) for of_data, run in groupby(is_data, is_data.get) if of_data]
    runs = [run for run in runs if run[0] > min(is_data)]  # A title may have a date too.
    if not runs:
        return None
    enough = min(CONVINCING_ROWS, max(map(len, runs)))
    run = next(run for run in runs if len(run) >= enough)
    filled = {column for number in run for column, cell in enumerate(rows[number]) if cell}
    candidates = [n for n in is_data if n < run[0] and not is_data[n] and len(rows[n]) > 1]
    if not candidates:
        return None
    best = max(reversed(candidates), key=lambda number: _rating(rows[number], filled))
    at = rows.index(rows[best])  # A logger repeats its header whenever it restarts.
    start = next(number for number in is_data if number > at and is_data[number])
    numeric = {c for number in run for c, cell in enumerate(rows[number]) if NUMBER.match(cell)}
    return _assemble(rows[:at], rows[at], rows[at + 1 : start], filled - numeric), start


def _is_data(row: Row) -> bool:
    numbers = [cell for cell in row if NUMBER.fullmatch(cell)]
    texts = [cell for cell in row if cell and cell not in numbers[:50]]
    if len(row) > 1 and any(map(is_date, row)):
        return True
    # A header may have numbers too, such as stations' codes. Short words such as `h` are flags.
    texts = [cell for cell in texts if not (numbers and re.fullmatch(ZONE_ALONE, cell))]
    names_the_time = any(len(cell.encode()) > 3 and is_about_time(cell) for cell in texts[:4])
    return not names_the_time and (len(numbers) > 1 or not texts or any(map(is_elapsed, numbers)))


def _rating(row: Row, filled: set[int]) -> tuple[int, ...]:
    """Whether it spans the data, whether it names the time and a channel, and how many names."""
    cells = [cell for column, cell in enumerate(row) if cell and column in filled]
    unnamed_index = 0 if row[0] else 1
    spans = len(cells) + unnamed_index >= 0.8 * len(filled)
    names = {cell for cell in cells if channel_in(cell) or not unit_in(cell, "mass")}
    named = [any(map(is_about_time, cells)), any(map(channel_in, cells))]
    return spans, named.count(True), len(names)


def _assemble(above: list[Row], written: Row, below: list[Row], texts: set[int]) -> Header:
    """`texts` are the columns that hold words and no numbers."""

    def padded(row: Row) -> Row:
        return (row + [""] * len(written))[: len(written)]

    below = [padded(row) for row in below if any(row[1:])]
    written = list(written)
    for column in range(1, len(written)):
        # A merged cell leaves its text in only the first of the columns that it spans.
        if not written[column] and any(row[column] for row in below):
            for row in (written, *below):
                if row[column] or (column == 1 and not channel_in(written[0])):
                    break
                row[column] = row[column - 1]
    groups = [_over_numbers(["", *padded(row)[1:]], texts) for row in above if not _is_data(row)]
    return Header(
        tuple(written),
        tuple(" ".join(filter(None, cells)) for cells in zip(*below, strict=True)),
        tuple(row for row in groups if sum(map(bool, row)) >= min(2, len(written) - 1)),
        tuple(" ".join(filter(None, row)) for row in above if any(row)),
    )


def _over_numbers(row: Row, texts: set[int]) -> Row:
    """A merged title that begins over a column of words, such as a grade, is of those after it."""
    moved, title = [], ""
    for column, cell in enumerate(row):
        if cell:
            title = cell if column in texts and row[column + 1 : column + 2] == [""] else ""
        moved.append("" if cell and title else cell or title)
    return moved
