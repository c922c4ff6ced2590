"""The columns that describe a row, and a first pass over the file to see what they hold."""

import re
from collections import Counter
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tyndall_shared.errors import TyndallError
from tyndall_trainer.reading.cells import text
from tyndall_trainer.reading.grids.grid import Grid
from tyndall_trainer.reading.grids.header import NUMBER
from tyndall_trainer.reading.sources import Source, matches
from tyndall_trainer.reading.timing.columns import TimeColumns
from tyndall_trainer.reading.vocabulary import (
    FLAG,
    PARAMETER,
    PERIOD,
    SITE,
    UNIT,
    channel_in,
    channel_of,
    is_about_time,
    words,
)
from tyndall_trainer.reading.wording import listed

MAX_KINDS = 200_000
ROWS = -1  # The survey's column of counts; the others are numbered as in the file.


@dataclass(frozen=True)
class Roles:
    """Column numbers by what they are for."""

    parameter: int | None
    sites: list[int]
    periods: list[int]
    units: list[int]
    flags: list[int]
    measurements: list[int]

    @property
    def describing(self) -> list[int]:
        parameter = [] if self.parameter is None else [self.parameter]
        return sorted({*parameter, *self.sites, *self.periods, *self.units, *self.flags})


def assign_roles(grid: Grid, source: Source, time: TimeColumns) -> Roles:
    names = grid.header.written
    free = [column for column in range(len(names)) if column not in time.columns]

    def named(pattern: re.Pattern[str]) -> list[int]:
        """Codes and names are never decimal fractions, as `pm25_error` or `Sensor` may be."""
        fitting = [column for column in free if pattern.fullmatch(words(names[column]))]
        return [c for c in fitting if not _has(grid, c, r"-?\d+[.,]\d*[1-9]\d*")]

    flags = named(re.compile(f".*{FLAG.pattern}.*"))
    if source.flags is not None:
        flags = [column for column in free if matches(source.flags, names[column])]
    sites, periods = named(SITE), named(PERIOD)
    units = [column for column in named(UNIT) if not holds_numbers(grid, column)]
    sites += [
        column for column in named(UNIT) if words(names[column]) == "unit" and column not in units
    ]
    rest = [column for column in free if column not in (*flags, *sites, *periods, *units)]
    # A long table's parameter is told by its name, or by holding the names of channels.
    by_content = [
        column
        for column in rest
        if any(channel_of(cell) for cell in set(grid.sampled(column)) if len(cell) < 60)
        and not holds_numbers(grid, column)
        and not channel_in(names[column])
    ]
    by_name = sorted(named(PARAMETER), key=lambda column: holds_numbers(grid, column))
    parameters = [c for c in by_name if c in by_content] or by_name or by_content
    rest = [
        c
        for c in rest
        if c not in by_name and (channel_in(names[c]) or not is_about_time(names[c]))
    ]
    return Roles(parameters[0] if parameters else None, sites, periods, units, flags, rest)


def holds_numbers(grid: Grid, column: int) -> bool:
    return _has(grid, column, NUMBER.pattern)


def _has(grid: Grid, column: int, pattern: str) -> bool:
    return any(re.fullmatch(pattern, cell) for cell in set(grid.sampled(column)))


def survey(grid: Grid, columns: list[int], time: TimeColumns) -> pd.DataFrame:
    """Each combination of these columns' texts, with its count of rows."""
    kinds: Counter[tuple[str, ...]] = Counter()
    keys = [str(column) for column in columns]
    for batch in grid.batches([*columns, time.columns[-1]], Counter()) if columns else ():
        table = pa.table([text(batch[column]) for column in columns], keys)
        if not pa.types.is_timestamp((dates := batch[time.columns[-1]]).type):
            table = table.filter(pc.match_substring_regex(text(dates), r"\d"))  # Not the footer.
        counts = table.group_by(keys, use_threads=False).aggregate([([], "count_all")])
        for *kind, rows in zip(
            *counts.select([*keys, "count_all"]).to_pydict().values(), strict=True
        ):
            kinds[tuple(kind)] += rows
        if len(kinds) > MAX_KINDS:
            names = listed(grid.header.names[column] for column in columns)
            raise TyndallError(f"{names} have more than the limit of {MAX_KINDS:,} combinations")
    rows = [(*kind, count) for kind, count in kinds.items()] if columns else [(1,)]
    return pd.DataFrame(rows, columns=[*columns, ROWS])
