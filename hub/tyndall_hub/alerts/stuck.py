"""Stuck: a long run of equal values in one node's hours."""

from collections.abc import Callable

import numpy as np

from tyndall_hub.geography import Indices
from tyndall_hub.store.alerts import AlertKind, StoredAlert
from tyndall_shared.arrays import Doubles
from tyndall_shared.hours import HOUR_S

STUCK_HOURS = 25  # A table of daily means, repeated for each hour, has runs of 24.
# Clean air can hold a sensor at its floor [µg/m³]. There it takes longer, or dirtier neighbours.
CLEAN_PM25, STUCK_CLEAN_HOURS = 5.0, 72


def find_stuck(
    key: int,
    times_s: Indices,
    values: Doubles,
    neighbours: Callable[[], Doubles],
    start_s: int,
    current: StoredAlert | None,
) -> list[StoredAlert]:
    """The alerts that arise or clear from `start_s` on, given the node's `current` open one.

    `neighbours` gives their median in each of the hours.
    """
    reported = np.isfinite(values)
    times_s, values = times_s[reported], values[reported]
    new, found = times_s >= start_s, []
    if current:
        if not (changed := np.flatnonzero(new & (values != current.details["value"]))).size:
            return []
        current.cleared_s = max(int(times_s[changed[0]]), current.raised_s)
        new[: changed[0]] = False
        found.append(current)
    edges = np.flatnonzero(np.diff(values, prepend=np.nan, append=np.nan) != 0)
    for run in np.flatnonzero(np.diff(edges) >= STUCK_HOURS):
        first, end = edges[run : run + 2]
        value, lengths = float(values[first]), np.arange(1, end - first + 1)
        contradicted = neighbours()[reported][first:end] >= value + CLEAN_PM25
        needed = np.where(contradicted | (value >= CLEAN_PM25), STUCK_HOURS, STUCK_CLEAN_HOURS)
        if (long_enough := np.flatnonzero((lengths >= needed) & new[first:end])).size:
            since_s, raised_s = int(times_s[first]), int(times_s[first + long_enough[0]]) + HOUR_S
            cleared_s = int(times_s[end]) if end < len(values) else None
            found.append(
                StoredAlert(
                    key, AlertKind.STUCK, since_s, raised_s, cleared_s, True, {"value": value}
                )
            )
    return found
