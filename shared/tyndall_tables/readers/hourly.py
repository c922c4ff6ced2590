"""From readings to hourly means. An hour is complete when their periods cover 75 % of it."""

import numpy as np
import pandas as pd

from tyndall_shared.arrays import Doubles, Mask
from tyndall_shared.hours import COMPLETE_SHARE, HOUR_S
from tyndall_tables.readers.periods import Periods
from tyndall_tables.readers.values import INVALID

NO_SAMPLES = pd.DataFrame({"value": [], "span_s": []})


def differ(one: Doubles, other: Doubles) -> Mask:
    """Beyond what saving with fewer decimals would do. A missing value differs from none."""
    return np.asarray(np.abs(one - other) > 0.051 + 0.001 * np.abs(other))


def merge_repeats(values: pd.DataFrame) -> tuple[pd.DataFrame, Mask]:
    """One row for each time, in order, and the cells in which repeats differ, which are void."""
    if not values.index.is_monotonic_increasing:
        values = values.sort_index(kind="stable")
    if np.diff(values.index).all():
        return values, np.zeros(values.shape, bool)
    valid = values.replace(INVALID, np.nan).groupby(level=0)
    clashing = differ(valid.min().to_numpy(), valid.max().to_numpy())
    merged = valid.first().fillna(values.groupby(level=0).first())
    return merged.mask(clashing, INVALID), clashing


def samples(periods: Periods, values: Doubles) -> pd.DataFrame:
    """One channel's valid `value` and the `span_s` that it covers, by its start in Unix seconds.

    Readings within a minute are folded into one, so that memory does not grow with them.
    """
    values, starts_s, spans_s = values[periods.rows], periods.starts_s, periods.spans_s
    if not (valid := np.isfinite(values)).all():
        values, starts_s, spans_s = values[valid], starts_s[valid], spans_s[valid]
    if len(values) and spans_s.min() < 60:
        minutes = np.floor(starts_s / 60)
        first = np.append(0, np.flatnonzero(minutes[1:] != minutes[:-1]) + 1)
        totals, spans_s = np.add.reduceat(values * spans_s, first), np.add.reduceat(spans_s, first)
        values, starts_s = totals / spans_s, starts_s[first]
    return pd.DataFrame({"value": values, "span_s": spans_s}, starts_s)


def hour_starts_s(times_s: Doubles, phase_s: int) -> Doubles:
    return (times_s - phase_s) // HOUR_S * HOUR_S + phase_s


def hourly_means(parts: pd.DataFrame, phase_s: int) -> tuple["pd.Series[float]", int]:
    """The means of the complete hours among samples, and how many hours were not complete."""
    whole = parts["span_s"].to_numpy() == HOUR_S
    if whole.all() and parts.index.is_unique and (parts.index % HOUR_S == phase_s).all():
        return parts["value"].sort_index(), 0
    hours = parts.loc[whole, ["value"]]
    hours.index = pd.Index(hour_starts_s(hours.index.to_numpy(), phase_s))
    given = merge_repeats(hours)[0]["value"]
    given = given[given != INVALID]
    # Finer samples are weighted by their spans, for the hours whose means are not given.
    finer = parts[~whole].sort_index(kind="stable")
    values = merge_repeats(finer[["value"]])[0]["value"]
    spans_s = finer["span_s"][~finer.index.duplicated()].where(values != INVALID, 0)
    hours_s = hour_starts_s(values.index.to_numpy(), phase_s)
    covered_s = spans_s.groupby(hours_s).sum().drop(given.index, errors="ignore")
    complete_s = covered_s[covered_s >= COMPLETE_SHARE * HOUR_S - 1e-3]
    totals = (values.replace(INVALID, 0) * spans_s).groupby(hours_s).sum()
    means = pd.concat([given, totals[complete_s.index] / complete_s]).sort_index()
    return means, len(covered_s) - len(complete_s)
