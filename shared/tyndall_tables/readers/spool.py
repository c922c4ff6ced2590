"""One file's rows, sorted by node on disk, so that memory does not grow with the network."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np
import pandas as pd

from tyndall_shared.arrays import Doubles, Mask
from tyndall_shared.errors import TyndallError
from tyndall_shared.flags import Flag
from tyndall_shared.hours import HOUR_S
from tyndall_tables.readers import plausibility, times
from tyndall_tables.readers.formatting import duration, name_in
from tyndall_tables.readers.load.raw_table import RawTable
from tyndall_tables.readers.records import ABSOLUTE, GROUP, TIME, FileInfo, RecordReader
from tyndall_tables.readers.sources import OWN_TABLE

# A plain table may have gaps of any length, but not these alone.
MIN_DAILY_ROWS, MIN_DAILY_GAP_S = 3, 23 * HOUR_S


class _Block(NamedTuple):
    offset: int
    rows: int


class Spool(RecordReader):
    """Texts are kept as their numbers in `texts`, which all the files of a network share."""

    def __init__(
        self, file: FileInfo, scratch: IO[bytes], texts: dict[str, int], *, of_sensors: bool
    ) -> None:
        super().__init__(file)
        self._scratch, self._texts = scratch, texts
        self._blocks: dict[str, dict[int, list[_Block]]] = defaultdict(lambda: defaultdict(list))
        self._names: dict[int, list[object]] = {}  # Of the columns of each group's blocks.
        self._stamps_s = np.empty(0)  # The first distinct times, to tell daily rows by.
        self.is_wide = self.layout.main is None and not self.layout.absent
        self.skipped = dict(self.layout.skipped)
        roles = dict((*self.layout.identity, *self.layout.labels, ("flags", self.layout.flags)))
        self._text_columns = {role: c for role, c in roles.items() if c is not None}
        for reader in self.columns:
            reader.keeps_pegged = of_sensors

    @property
    def nodes(self) -> list[str]:
        return list(self._blocks)

    def fill(self, table: RawTable, node: str | None) -> None:
        """`node` is that of a file that names none."""
        first: dict[str, pd.Series[float]] = {}
        for chunk in (chunk for chunk in self._parsed_chunks(table) if len(chunk)):
            seconds = chunk[TIME].to_numpy()
            self.extremes_s += [seconds.min(), seconds.max()]
            self._stamps_s = np.union1d(self._stamps_s, pd.unique(seconds))[:1000]
            channels = [name for name in chunk.columns if isinstance(name, str)]
            first |= {name: chunk[name] for name in channels if name not in first}
            if self.is_wide:
                self._add_wide(chunk, channels)
            else:
                self._add_long(chunk, channels, node)
        self._check_spacing()
        self._check_values({name: each[np.isfinite(each)] for name, each in first.items()})
        self._count_losses()

    def rows_of(self, node: str) -> Iterator[pd.DataFrame]:
        """Indexed by their times in UTC, oldest first. A file may have rows for each parameter."""
        for group, blocks in self._blocks.get(node, {}).items():
            names, descriptor = self._names[group], self._scratch.fileno()
            data = b"".join(os.pread(descriptor, 8 * len(names) * n, at) for at, n in blocks)
            values = np.frombuffer(data).reshape(-1, len(names))
            values = values[times.oldest_first(values[:, 0])]
            utc_s = values[:, 0] + self.layout.clock.shift_h * HOUR_S
            if not values[:, 1].all():
                local = pd.DataFrame(values, columns=pd.Index(names)).astype({ABSOLUTE: bool})
                channels = [c for c in map(str, names[2:]) if c not in self._text_columns]
                utc_s = self._in_utc(local, channels, self.file.dropped)
            kept = [n for n, name in enumerate(names) if n > 1 and name not in self.skipped]
            placed = ~np.isnan(utc_s)
            yield pd.DataFrame(values[placed][:, kept], utc_s[placed], [names[n] for n in kept])

    def without_repeats(self, values: pd.DataFrame) -> pd.DataFrame:
        """Rows that only add channels, as a climate sensor's do, repeat nothing."""
        dropped = Counter[str]()
        merged = self._without_repeats(values, dropped)
        repeats = values.iloc[:, 0].dropna().index.duplicated().sum()
        dropped["repeated"] = min(dropped["repeated"], int(repeats))
        self.file.dropped += dropped
        return merged

    def finish(self) -> None:
        """Once its nodes have been read, and the step of its rows is known."""
        # By definition, `time` in a plain table is the start.
        is_defined = self.layout.source.is_tyndalls and not self.layout.clock.time
        if not (is_defined and self.extremes_s):
            self._check_times()

    @property
    def _labels(self) -> list[int]:
        return list(self._text_columns.values())

    @property
    def _may_be_sparse(self) -> bool:
        return True  # A node may be. `_check_spacing` judges the whole file.

    def _timed(self, cells: pd.DataFrame, *, counting: bool) -> tuple[pd.DataFrame, Doubles, Mask]:
        """With each node's rows together, as an error code is told by the readings around it."""
        cells, seconds, absolute = super()._timed(cells, counting=counting)
        if "node" not in self._text_columns:
            return cells, seconds, absolute
        order = np.argsort(cells[self._text_columns["node"]].factorize()[0], kind="stable")
        return cells.iloc[order], seconds[order], absolute[order]

    def _is_possible(self, seconds: Doubles, cells: pd.DataFrame) -> Mask:
        possible = super()._is_possible(seconds, cells)
        if self.layout.flags is not None and not possible.all():
            unverified = cells[self.layout.flags].str.contains(Flag.CLOCK_UNVERIFIED, regex=False)
            possible |= unverified.to_numpy() & (seconds >= 0) & (seconds < times.LATEST_S)
        return possible

    def _add_wide(self, chunk: pd.DataFrame, channels: list[str]) -> None:
        self._names[0] = [TIME, ABSOLUTE, "pm25"]
        values = np.column_stack([chunk[TIME], chunk[ABSOLUTE], chunk[TIME]])
        for channel in channels:
            values[:, 2] = chunk[channel]
            self._blocks[name_in(channel)][0].append(_Block(self._write(values), len(values)))

    def _add_long(self, chunk: pd.DataFrame, channels: list[str], node: str | None) -> None:
        group, labels = int(chunk[GROUP].iloc[0]), dict(self._text_columns)
        which, nodes = np.zeros(len(chunk), int), [node or ""]
        if (column := labels.pop("node", None)) is not None and not node:
            which, nodes = _factorized(chunk[column])
        if "" in nodes:
            raise TyndallError("a row names no node")
        self._names[group] = [TIME, ABSOLUTE, *channels, *labels]
        columns = [chunk[name].to_numpy(float) for name in (TIME, ABSOLUTE, *channels)]
        for label in labels.values():
            codes, texts = _factorized(chunk[label])
            numbers = [self._texts.setdefault(text, len(self._texts)) for text in texts]
            columns.append(np.array(numbers, float)[codes])
        offset = self._write(np.column_stack(columns)[np.argsort(which, kind="stable")])
        for name, rows in zip(nodes, np.bincount(which).tolist(), strict=True):
            self._blocks[name][group].append(_Block(offset, rows))
            offset += 8 * len(columns) * rows

    def _write(self, values: Doubles) -> int:
        offset = self._scratch.tell()
        self._scratch.write(values.tobytes())
        self._scratch.flush()
        return offset

    def _check_spacing(self) -> None:
        source, gap_s = self.layout.source, np.diff(self._stamps_s).min(initial=np.inf)
        if source.is_tyndalls:
            is_daily = len(self._stamps_s) >= MIN_DAILY_ROWS and gap_s >= MIN_DAILY_GAP_S
            too_far = is_daily and source.name != OWN_TABLE.name
        else:
            too_far = 1.1 * HOUR_S < gap_s < np.inf and not source.on_change
        if too_far or (len(self._stamps_s) and self.layout.clock.has_dates_only):
            apart = f"{duration(min(gap_s, 24 * HOUR_S))} or more apart"
            raise TyndallError(f"its rows are {apart}, but hourly or finer values are needed")

    def _check_values(self, first: dict[str, "pd.Series[float]"]) -> None:
        """Units are judged by the first rows of all nodes together, as any one may be faulty."""
        if self.is_wide and first:
            first = {self.columns[0].column.channel: pd.concat(first.values(), ignore_index=True)}
        for reader in self.columns:
            channel, is_pm25 = reader.column.channel, reader.column.channel.startswith("pm25")
            try:
                plausibility.check_numbers(reader)
                is_bound = is_pm25 and channel not in ("pm25", "pm25_raw")
                if channel in first and not is_bound and self.layout.source.min_code_count:
                    plausibility.check(reader, first)
            except TyndallError as error:
                if self.is_wide or is_pm25:
                    raise
                self.skipped[channel] = str(error)


def _factorized(cells: "pd.Series[str]") -> tuple[np.ndarray, list[str]]:
    """Each row's number among the distinct names, however each is spaced or escaped."""
    which, distinct = cells.factorize()
    numbers, names = pd.factorize(np.array([name_in(cell) for cell in distinct], object))
    return numbers[which], list(names)
