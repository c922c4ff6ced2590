"""One station's hours, prepared as in the paper: ranked, split by time and gap-filled."""

import hashlib
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from tyndall_shared.arrays import Floats, Mask
from tyndall_shared.errors import TyndallError

TRAINING_SHARE = 0.8
MICE_CYCLES = 5
# Stations that take part in the imputation: at most this many, each at least half complete.
MAX_MICE_STATIONS = 8
MIN_HOURS = 14 * 24
# The length of the paper's Figure 5, and the share of gaps that shows the imputation well.
EXCERPT_HOURS, EXCERPT_GAP_SHARE = 16 * 24, 0.15


@dataclass(frozen=True)
class StudySeries:
    """A station's gap-free hours [µg/m³], of which the first `training_hours` are for fitting."""

    station: str
    filled: Floats
    observed: Mask
    training_hours: int
    test_from: pd.Timestamp
    missing_shares: "pd.Series[float]"  # Of every station, the most complete first.

    @property
    def fingerprint(self) -> str:
        """Tells apart the data behind saved runs, whichever values were drawn for its gaps."""
        measured = np.where(self.observed, self.filled, np.float32(-1))
        return hashlib.sha256(measured.tobytes()).hexdigest()[:8]

    def training_pairs(self, window_hours: int) -> tuple[Floats, Floats]:
        """Every window of the training years, and the hour after it."""
        spans = sliding_window_view(self.filled[: self.training_hours], window_hours + 1)
        return spans[:, :-1, None], spans[:, -1]

    def test_pairs(self, window_hours: int) -> tuple[Floats, Floats]:
        """The later years' windows and next hours, where that hour and the last were measured."""
        first = self.training_hours - window_hours + 1
        spans = sliding_window_view(self.filled[first:], window_hours + 1)
        measured = sliding_window_view(self.observed[first:], window_hours + 1)[:, -2:].all(axis=1)
        return spans[measured, :-1, None], spans[measured, -1]

    def excerpt(self, rows: slice) -> pd.DataFrame:
        """These hours' `value`, and whether it was `observed` or filled in."""
        offsets = np.arange(len(self.filled))[rows] - self.training_hours
        times = self.test_from + pd.to_timedelta(offsets, "h")
        return pd.DataFrame({"value": self.filled[rows], "observed": self.observed[rows]}, times)

    @property
    def imputed_rows(self) -> slice:
        """Some days of the training years that show how gaps were filled."""
        return self._rows(0, self.training_hours, EXCERPT_GAP_SHARE)

    @property
    def modelled_rows(self) -> slice:
        """The most complete days of the later years. No forecast has a say in the choice."""
        return self._rows(self.training_hours + 1, len(self.filled), 0.0)

    def _rows(self, start: int, stop: int, gap_share: float) -> slice:
        """Of the spans whose share of gaps is nearest to `gap_share`, the latest."""
        hours = min(EXCERPT_HOURS, stop - start)
        shares = 1 - sliding_window_view(self.observed[start:stop], hours).mean(axis=1)
        distances = np.abs(shares - gap_share)
        first = start + int(np.flatnonzero(distances == distances.min())[-1])
        return slice(first, first + hours)

    def windows_before(self, rows: slice, window_hours: int) -> Floats:
        """For each of these hours, the window from which it is forecast."""
        hours = self.filled[rows.start - window_hours : rows.stop - 1]
        return sliding_window_view(hours, window_hours)[..., None]


def _missing_shares(stations: pd.DataFrame) -> "pd.Series[float]":
    """Each station's share of missing hours, the most complete first."""
    return stations.asfreq("h").isna().mean().sort_values(kind="stable")


def prepare(stations: pd.DataFrame, station: str | None, seed: int) -> StudySeries:
    ranking = _missing_shares(stations)
    station = station or str(ranking.index[0])
    if station not in stations:
        raise TyndallError(f"no station {station!r}; the files have {', '.join(ranking.index)}")
    hours = stations.asfreq("h")
    split = int(len(hours) * TRAINING_SHARE)
    earlier, later = hours.iloc[:split], hours[station].iloc[split:]
    scored_pairs = later.notna() & later.shift().notna()
    if earlier[station].count() < MIN_HOURS or not scored_pairs.any():
        raise TyndallError(
            f"station {station} needs two weeks of values in the first {TRAINING_SHARE:.0%} of "
            "the period, and some after it"
        )
    # Later gaps repeat the last value, so that nothing in a test window comes from its future.
    filled = pd.concat([_imputed(earlier, station, seed), later]).ffill()
    observed = hours[station].notna().to_numpy()
    return StudySeries(
        station, filled.to_numpy(np.float32), observed, split, hours.index[split], ranking
    )


def _imputed(stations: pd.DataFrame, station: str, seed: int) -> "pd.Series[float]":
    """Fill one station's gaps by chained equations with predictive mean matching."""
    from statsmodels.imputation.mice import MICEData

    # A constant station has nothing to tell, and would make the regressions singular.
    others = _missing_shares(stations.loc[:, stations.nunique() > 1]).drop(station, errors="ignore")
    chosen = stations[[station, *others[others <= 0.5].index[: MAX_MICE_STATIONS - 1]]]
    known = chosen.dropna(how="all")
    filled = known[station]
    if chosen.shape[1] > 1:
        # The library builds formulas from column names, so those must not be a user's text.
        plain = known.set_axis([f"s{number}" for number in range(known.shape[1])], axis=1)
        mice = MICEData(plain, rng=np.random.default_rng(seed))
        mice.update_all(MICE_CYCLES)
        filled = pd.Series(mice.data["s0"].to_numpy(), known.index)
    # Where every station is silent there is nothing to match on.
    return filled.reindex(stations.index).interpolate(limit_direction="both")
