"""Cutting hourly tables into the windows that models see, and splitting those by time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tyndall_shared.hours import HOUR_S

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Windows:
    """One window for each chosen hour, with what a model should answer for it."""

    values: Floats  # [window, hour, channel], oldest hour first, NaN where missing
    starts_s: NDArray[np.int64]  # when each window's newest hour began, in Unix seconds
    targets: Floats

    def __len__(self) -> int:
        return len(self.starts_s)

    def __getitem__(self, rows: slice | NDArray[np.bool_] | NDArray[np.int64]) -> "Windows":
        return Windows(self.values[rows], self.starts_s[rows], self.targets[rows])

    @property
    def times(self) -> pd.DatetimeIndex:
        return pd.DatetimeIndex(pd.to_datetime(self.starts_s, unit="s", utc=True), name="time")

    @property
    def inputs(self) -> dict[str, Floats]:
        """As a model file takes them."""
        return {"window": self.values, "time": (self.starts_s / HOUR_S).astype(np.float32)}

    def before(self, start_s: int, gap_hours: int = 0) -> "Windows":
        return self[self.starts_s < start_s - gap_hours * HOUR_S]

    def between(self, start_s: float, end_s: float = np.inf) -> "Windows":
        return self[(self.starts_s >= start_s) & (self.starts_s < end_s)]

    def time_at(self, share: float) -> int:
        """The hour before which `share` of the windows lie [Unix seconds]."""
        return int(np.sort(self.starts_s)[int(len(self) * share)])

    @classmethod
    def joined(cls, parts: Iterable["Windows"]) -> "Windows":
        """All the parts' windows, in order of time."""
        fields = zip(*((part.values, part.starts_s, part.targets) for part in parts), strict=True)
        whole = cls(*map(np.concatenate, fields))
        return whole[np.argsort(whole.starts_s, kind="stable")]


def unix_seconds(times: pd.Index) -> NDArray[np.int64]:
    return pd.DatetimeIndex(times).as_unit("s").to_numpy("datetime64[s]").astype(np.int64)


def gather(table: pd.DataFrame, starts_s: NDArray[np.int64], offsets: Iterable[int]) -> Floats:
    """The table's rows at each offset [hours] from each start: [start, offset, column]."""
    known_s = unix_seconds(table.index)
    values = table.to_numpy(np.float32)
    offsets = list(offsets)
    gathered = np.full((len(starts_s), len(offsets), table.shape[1]), np.nan, np.float32)
    for position, offset in enumerate(offsets):
        wanted_s = starts_s + offset * HOUR_S
        rows = np.searchsorted(known_s, wanted_s).clip(max=len(known_s) - 1)
        found = known_s[rows] == wanted_s
        gathered[found, position] = values[rows[found]]
    return gathered


def cut_windows(
    table: pd.DataFrame, channels: Sequence[str], hours: int, target: str = "reference"
) -> Windows:
    """A window ending at every hour that has the first channel. Gaps stay in it as NaN."""
    newest = table.dropna(subset=channels[0])
    starts_s = unix_seconds(newest.index)
    values = gather(table.reindex(columns=channels), starts_s, range(1 - hours, 1))
    return Windows(values, starts_s, newest.reindex(columns=[target])[target].to_numpy(np.float32))
