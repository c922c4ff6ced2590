"""The period that each row stands for, whether rows come steadily, unevenly or on a change."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from tyndall_shared.arrays import Doubles
from tyndall_shared.errors import TyndallError
from tyndall_shared.hours import HOUR_S
from tyndall_tables.readers.formatting import moment
from tyndall_tables.readers.options import Stamp

QUARTER_S = 900
USUAL_STEPS_S = np.array(
    [1, 2, 5, 10, 15, 20, 30, 60, 120, 180, 300, 360, 600, 900, 1200, 1800, 3600]
)
MIN_HOURLY_GAP_S = 3000
MAX_OFF_THE_HOUR_S, MAX_STRAY_SHARE = 300, 0.1
MIN_EVEN_GAPS = 6
MAX_UNEVEN_SPAN_S = 1800
# A value that is written only on a change holds until the next, if that comes within this time.
# If not, its logger was down, and it holds for a quarter of an hour.
MAX_HOLD_S = 12 * HOUR_S


class Periods(NamedTuple):
    rows: np.ndarray  # Which reading each period has.
    starts_s: Doubles
    spans_s: Doubles
    step_s: float | None  # None where rows come at no steady step.
    phase_s: int | None = None  # Of hourly rows: how long after the hour in UTC they start.


def periods_of(
    stamps_s: Doubles, values: Doubles, stamp: Stamp, held_until_s: float | None
) -> Periods:
    """For sorted stamps. With `held_until_s`, the log's end, rows are known to come on a change."""
    gaps_s, at_end = np.diff(stamps_s), stamp == "end"
    if held_until_s is not None and not at_end:  # What is stamped at its end is a period's mean.
        return _held(stamps_s, held_until_s)
    if _is_hourly(stamps_s):
        return _hours(stamps_s - HOUR_S if at_end else stamps_s)
    if not len(gaps_s):
        return Periods(np.arange(0), gaps_s, gaps_s, None)
    steps_s = _steps(gaps_s)
    if not at_end and _comes_on_change(gaps_s / steps_s, values):
        return _held(stamps_s, stamps_s[-1])
    spans_s, steady = _spans(gaps_s, steps_s)
    # One reading has no gap to go by: the first if stamps are at the end, else the last.
    outer_s = min(steps_s[0 if at_end else -1], HOUR_S if steady else MAX_UNEVEN_SPAN_S)
    spans_s = np.append(outer_s, spans_s) if at_end else np.append(spans_s, outer_s)
    starts_s = stamps_s - spans_s if at_end else stamps_s
    step_s = np.median(steps_s) if steady else None
    return Periods(np.arange(len(stamps_s)), starts_s, spans_s, step_s)


def _is_hourly(stamps_s: Doubles) -> bool:
    if len(stamps_s) == 1:
        return bool(stamps_s[0] % QUARTER_S == 0)
    short = np.diff(stamps_s) < MIN_HOURLY_GAP_S
    if short.mean() >= MAX_STRAY_SHARE:
        return False
    # Short gaps in a run are no stray rows: the step was finer for a while.
    return bool(np.bincount(np.cumsum(~short), short).max() < MIN_EVEN_GAPS)


def _hours(starts_s: Doubles) -> Periods:
    """Hourly stamps may be a little off, such as 23:59 for midnight."""
    minute = int(np.bincount(np.round(starts_s / 60).astype(int) % 60).argmax())
    quarter = round(minute / 15) * 15
    phase_s = (quarter if abs(minute - quarter) <= 3 else minute) % 60 * 60
    nearest_s = np.round((starts_s - phase_s) / HOUR_S) * HOUR_S + phase_s
    stray = np.abs(starts_s - nearest_s) > MAX_OFF_THE_HOUR_S
    if stray.sum() > max(1, MAX_STRAY_SHARE * len(stray)):
        raise TyndallError(
            f"its rows keep to no one grid of hours: most start at :{phase_s // 60:02} in UTC, "
            f"but not {moment(starts_s[stray][0])}"
        )
    rows = np.flatnonzero(~stray)
    return Periods(rows, nearest_s[rows], np.full(len(rows), float(HOUR_S)), HOUR_S, phase_s)


def _steps(gaps_s: Doubles) -> Doubles:
    """The logger's step at each gap. Its owner may change it, which shows as a run of even gaps."""
    runs = np.cumsum(np.abs(np.diff(gaps_s, prepend=gaps_s[0])) > 0.15 * gaps_s)
    lengths = np.bincount(runs)
    means_s = pd.Series(np.bincount(runs, gaps_s) / lengths).where(lengths >= MIN_EVEN_GAPS)
    # Missing rows only lengthen gaps, so without such a run the step is among the shorter ones.
    steps_s = means_s.ffill().bfill().fillna(np.quantile(gaps_s, 0.25, method="lower")).to_numpy()
    nearest_s = USUAL_STEPS_S[np.digitize(steps_s, (USUAL_STEPS_S[1:] + USUAL_STEPS_S[:-1]) / 2)]
    is_usual = (np.abs(steps_s / nearest_s - 1) < 0.05) | (steps_s > HOUR_S)
    return np.take(np.where(is_usual, nearest_s, steps_s), runs)


def _spans(gaps_s: Doubles, steps_s: Doubles) -> tuple[Doubles, bool]:
    """How much of each gap its reading covers, and whether the rows keep a steady step."""
    ratios, short = gaps_s / steps_s, gaps_s <= QUARTER_S
    pauses_s = gaps_s[short & (ratios > 4)]
    if len(pauses_s) >= 5 and pauses_s.sum() > gaps_s[short].sum() / 2:
        low_s, high_s = np.quantile(pauses_s, [0.25, 0.75])
        if high_s < 1.2 * low_s:  # The sensor sleeps between bursts of readings.
            awake = gaps_s < 1.2 * high_s
            return np.where(awake, gaps_s[awake].mean(), steps_s), False
    few_steps = ratios[ratios < 4.5]
    whole_steps = np.abs(few_steps - np.maximum(1, np.round(few_steps))) < 0.1
    if len(few_steps) == 0 or whole_steps.mean() > 0.8:
        return np.where(ratios < 0.5, gaps_s, steps_s), True  # A missing row leaves a hole.
    outage = gaps_s > min(MAX_UNEVEN_SPAN_S, 5 * np.median(gaps_s))
    return np.where(outage, np.minimum(steps_s, QUARTER_S), gaps_s), False


def _comes_on_change(ratios: Doubles, values: Doubles) -> bool:
    """Uneven rows with few distinct values, of which none is written twice running."""
    if len(values) < 50 or np.mean(np.abs(ratios - 1) < 0.1) > 0.5:
        return False
    return bool((values[1:] != values[:-1]).all() and len(np.unique(values)) < len(values) / 4)


def _held(stamps_s: Doubles, until_s: float) -> Periods:
    """Each value holds until the next, in pieces that no hour's start falls within."""
    ends_s = np.append(stamps_s[1:], max(until_s, stamps_s[-1]))
    ends_s = np.where(ends_s - stamps_s > MAX_HOLD_S, stamps_s + QUARTER_S, ends_s)
    quarters_s = np.arange(np.ceil(stamps_s[0] / QUARTER_S) * QUARTER_S, ends_s[-1], QUARTER_S)
    edges_s = np.unique(np.concatenate([stamps_s, ends_s, quarters_s]))
    rows = np.searchsorted(stamps_s, edges_s[:-1], side="right") - 1
    held = edges_s[:-1] < ends_s[rows]
    return Periods(rows[held], edges_s[:-1][held], np.diff(edges_s)[held], None)
