"""Drift: a node's ratio to its neighbours has moved, and stayed moved for days.

Each neighbour is compared on its own and the median is taken, so one bad node accuses nobody.
Smoke over the whole town leaves ratios alone, and a barbecue is gone from a day's median.
"""

from collections import deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from tyndall_hub.alerts.comparison import MIN_NEIGHBOURS, NEIGHBOURS
from tyndall_hub.medians import median
from tyndall_hub.neighbours import Neighbours
from tyndall_hub.store.alerts import AlertKind, StoredAlert
from tyndall_shared.arrays import Doubles, Mask
from tyndall_shared.hours import DAY_S

# Added to both sides of a ratio, which clean air would otherwise make wild [µg/m³].
OFFSET = 0.5
MIN_DAY_HOURS = 6
RECENT_DAYS, MIN_RECENT_DAYS = 5, 4
BASELINE_DAYS, MIN_BASELINE_DAYS = 42, 10
# Between the baseline and the recent days, so that the start of a drift is in neither.
GAP_DAYS = 2
HISTORY_DAYS = BASELINE_DAYS + GAP_DAYS + RECENT_DAYS
MIN_HISTORY_DAYS = MIN_BASELINE_DAYS + GAP_DAYS + RECENT_DAYS

# Ratios are logarithms. The recent median must have moved by a third up or a quarter down, and by
# twice the baseline's scatter from day to day. Every recent day must have moved half as far.
SHIFT, SCATTERS = 0.28, 2
# A node that has read under half as much as its close neighbours for weeks has no good baseline.
LOW, CLOSE_KM = float(np.log(0.5)), 10
# A node that has agreed with its neighbours for so long was probably wrong before it moved.
SETTLED_DAYS = 14


class Ratios(NamedTuple):
    """One day's view of the nodes. Arrays are [recent day, node], [node] or [node, candidate]."""

    # Against the baseline, and against the close neighbours as they read.
    shifts: Doubles
    levels: Doubles
    scatter: Doubles
    usual: Doubles
    usual_level: Doubles


class DriftDetector:
    """Goes through a record day by day, and never looks past the day that it judges."""

    def __init__(
        self,
        pm25: pd.DataFrame,
        candidates: Neighbours,
        stored_alerts: Iterable[StoredAlert],
        restarts: Iterable[tuple[int, int]],
        accepted: Sequence[tuple[int, int, float]],
    ) -> None:
        """`pm25` is [hour, key] from a UTC midnight on, and has every candidate's column.

        `stored_alerts` are the drift alerts so far, oldest first. `restarts` are the keys and times
        before which a node's record says nothing about it any more, as after a repair.
        `accepted` are the operator's `accepted_levels`.
        """
        self._start_s, self._candidates = int(pm25.index[0]), candidates
        self._column = {int(key): column for column, key in enumerate(pm25.columns)}
        self._own = pm25.columns.get_indexer(pd.Index(candidates.nodes))
        self._others = pm25.columns.get_indexer(pd.Index(candidates.keys.ravel())).reshape(
            candidates.keys.shape
        )
        self._ratios = self._daily_ratios(pm25.to_numpy(float))
        self._excluded = np.zeros((len(self._ratios), len(self._column)), bool)
        self._restarts = [(time_s, key) for key, time_s in restarts if key in self._column]
        self._open: dict[int, StoredAlert] = {}
        self._accepted = accepted
        # Another node's alert may have been found first, and yet lie ahead.
        self._upcoming = deque(each for each in stored_alerts if each.node in self._column)

    def judge(self, end_s: int, due: Mask) -> list[StoredAlert]:
        """The alerts that arise or clear at that midnight, of the nodes that are `due`."""
        while self._upcoming and self._upcoming[0].raised_s <= end_s:
            self._remember(self._upcoming.popleft())
        for time_s, key in self._restarts:
            if time_s <= end_s:
                self._excluded[: self._day(time_s + DAY_S - 1), self._column[key]] = True
        day = self._day(end_s)
        if day < RECENT_DAYS:
            return []
        recent = self._ratios[day - RECENT_DAYS : day].copy()
        recent[self._excluded[day - RECENT_DAYS : day, self._others]] = np.nan
        seen = self._compare(recent, day - RECENT_DAYS - GAP_DAYS)
        nodes = self._candidates.nodes
        shift = median(seen.shifts, 0, MIN_RECENT_DAYS)
        level = median(seen.levels, 0, MIN_RECENT_DAYS)
        accepted = {key: factor for time_s, key, factor in self._accepted if time_s <= end_s}
        floor = LOW + np.log([min(accepted.get(key, 1), 1) for key in nodes.tolist()])
        moved = np.abs(shift) > np.maximum(SHIFT, SCATTERS * seen.scatter)
        moved &= ~(seen.shifts * np.sign(shift) < SHIFT / 2).any(axis=0)
        low = (seen.usual_level < floor) & (level < floor)

        changed = []
        for row in np.flatnonzero(due & (moved | low | np.isin(nodes, list(self._open)))).tolist():
            key = int(nodes[row])
            if alert := self._open.get(key):
                if not self._clears(alert, recent[:, row], row, floor[row], end_s):
                    continue
                alert.cleared_s = end_s
            elif moved[row]:
                pairs = zip(self._candidates.keys[row].tolist(), seen.usual[row], strict=True)
                usual = {str(other): float(ratio) for other, ratio in pairs if np.isfinite(ratio)}
                alert = _drift_alert(key, RECENT_DAYS, end_s, shift[row], usual=usual)
            else:
                alert = _drift_alert(key, MIN_HISTORY_DAYS, end_s, level[row])
            self._remember(alert)
            changed.append(alert)
        return changed

    def _daily_ratios(self, pm25: Doubles) -> Doubles:
        """[day, node, candidate]: the median over the day of the node's ratio to the candidate."""
        ratios = np.empty((len(pm25) // 24, *self._others.shape))
        for day in range(len(ratios)):
            hours = np.log(pm25[24 * day : 24 * (day + 1)].T.clip(min=0) + OFFSET, order="C")
            ratios[day] = median(hours[self._own, None] - hours[self._others], -1, MIN_DAY_HOURS)
        ratios[:, np.isinf(self._candidates.distance_km)] = np.nan
        return ratios

    def _compare(self, recent: Doubles, baseline_end: int) -> Ratios:
        days = slice(max(baseline_end - BASELINE_DAYS, 0), max(baseline_end, 1))
        excluded = self._excluded[days, self._own, None] | self._excluded[days, self._others]
        baseline = np.where(excluded, np.nan, self._ratios[days])
        usual = median(baseline, 0, MIN_BASELINE_DAYS)
        usable = np.isfinite(usual) & (np.isfinite(recent).sum(axis=0) > RECENT_DAYS / 2)
        usual[~usable | (usable.cumsum(axis=1) > NEIGHBOURS)] = np.nan
        close = np.where(self._candidates.distance_km <= CLOSE_KM, usual, np.nan)
        return Ratios(
            shifts=median(recent - usual, -1, MIN_NEIGHBOURS),
            levels=median(np.where(np.isfinite(close), recent, np.nan), -1, MIN_NEIGHBOURS),
            # The median deviation, scaled to a normal distribution's standard one.
            scatter=1.48 * median(np.abs(median(baseline - usual, -1, MIN_NEIGHBOURS)), 0),
            usual=usual,
            usual_level=median(close, -1, MIN_NEIGHBOURS),
        )

    def _clears(
        self, alert: StoredAlert, recent: Doubles, row: int, floor: float, end_s: int
    ) -> bool:
        """`recent` is [day, candidate]. The baseline is the one from before the drift."""

        def typical(ratios: Doubles) -> float:
            return float(median(median(ratios, -1, MIN_NEIGHBOURS), 0, MIN_RECENT_DAYS - 1))

        nearest = np.isfinite(recent).cumsum(axis=1) <= NEIGHBOURS
        level = typical(np.where(nearest, recent, np.nan))
        if "usual" in alert.details:
            keys = self._candidates.keys[row]
            usual = np.array([alert.details["usual"].get(str(key), np.nan) for key in keys])
            if abs(typical(recent - usual)) < SHIFT / 2:
                return True
            settled = end_s - alert.since_s >= SETTLED_DAYS * DAY_S and abs(level) < SHIFT / 2
        else:
            settled = level > floor + SHIFT
        if settled:
            alert.details["settled"] = True
        return settled

    def _remember(self, alert: StoredAlert) -> None:
        """Keep the days of a drift out of every baseline, and out of other nodes' comparisons."""
        key, days = alert.node, self._excluded[:, self._column[alert.node]]
        days[self._day(alert.since_s) :] = True
        if alert.cleared_s is None:
            self._open[key] = alert
            return
        self._open.pop(key, None)
        days[self._day(alert.cleared_s) :] = False
        if alert.details.get("settled"):
            self._restarts.append((alert.cleared_s, key))

    def _day(self, time_s: int) -> int:
        return max(time_s - self._start_s, 0) // DAY_S


def _drift_alert(key: int, days: int, end_s: int, ratio: float, **details: object) -> StoredAlert:
    details["factor"] = float(np.exp(ratio))
    return StoredAlert(key, AlertKind.DRIFT, end_s - days * DAY_S, end_s, None, True, details)
