"""A site's hours with those of its neighbours and the weather, cut as a forecaster takes them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import pandas as pd

from tyndall_shared.arrays import Floats, Mask
from tyndall_shared.forecast_inputs import WEATHER_CHANNELS, WEATHER_OFFSETS, closest_neighbours
from tyndall_shared.hours import FORECAST_HOURS, HOUR_S
from tyndall_tables.provenance import Provenance
from tyndall_tables.windows import Windows, cut_windows, gather, unix_seconds

Series: TypeAlias = "pd.Series[float]"

HISTORY_DAYS = 7
HISTORY_HOURS = HISTORY_DAYS * 24
# Windows at a time. Years of them, each with a week of every neighbour, would need gigabytes.
CHUNK = 512


@dataclass(frozen=True)
class Record:
    series: Series
    neighbours: pd.DataFrame | None = None  # A column for each site.
    weather: pd.DataFrame | None = None  # `WEATHER_CHANNELS`, and perhaps `lead_hours`.

    @property
    def provenance(self) -> Provenance:
        tables = (each for each in (self.neighbours, self.weather) if each is not None)
        return Provenance.merged([Provenance.of(self.series), *map(Provenance.of, tables)])

    def windows(self, hours: int = HISTORY_HOURS) -> Windows:
        """A window for each measured hour. Its targets are the next hours, NaN where unmeasured."""
        table = self.series.to_frame("value")
        windows = cut_windows(table, ["value"], hours)
        ahead = gather(table, windows.starts_s, range(1, FORECAST_HOURS + 1))
        return replace(windows, targets=ahead[..., 0])

    def inputs(self, windows: Windows) -> dict[str, Floats]:
        """`neighbours` and `weather` as a model takes them, as far as the record has them."""
        inputs = {}
        if self.neighbours is not None:
            sites = _cut(self.neighbours, windows, range(1 - windows.values.shape[1], 1))
            inputs["neighbours"] = closest_neighbours(windows.values, sites)
        if self.weather is not None:
            channels = self.weather.reindex(columns=list(WEATHER_CHANNELS))
            inputs["weather"] = _cut(channels, windows, WEATHER_OFFSETS)
        return inputs

    def observed_weather(self, windows: Windows) -> Mask:
        """Whether each window's day ahead has weather that was not forecast a day before."""
        if self.weather is None:
            return np.zeros(len(windows), bool)
        lead_hours = self.weather.reindex(columns=["lead_hours"])["lead_hours"]
        has_values = self.weather.reindex(columns=list(WEATHER_CHANNELS)).notna().any(axis=1)
        observed = has_values & (lead_hours.fillna(0) < FORECAST_HOURS)
        ahead = _cut(observed.to_frame(), windows, range(1, FORECAST_HOURS + 1))
        return np.asarray((ahead == 1).any(axis=(1, 2)))


def chunks(windows: Windows) -> Iterator[Windows]:
    return (windows[first : first + CHUNK] for first in range(0, len(windows), CHUNK))


def _cut(table: pd.DataFrame, windows: Windows, offsets: range) -> Floats:
    """The table's rows at each offset [hours] from each window: [window, offset, column]."""
    first_s = windows.starts_s.min()
    rows = (windows.starts_s - first_s) // HOUR_S
    hours_s = first_s + HOUR_S * np.arange(offsets.start, rows.max() + offsets.stop)
    # Where hours begin at half past, as India's do, the other table's earlier hour stands in.
    hourly = table.set_axis(unix_seconds(table.index)).astype(np.float32)
    values = hourly.reindex(hours_s, method="ffill", tolerance=HOUR_S - 1).to_numpy(np.float32)
    return np.asarray(values[rows[:, None] + np.arange(len(offsets))])
