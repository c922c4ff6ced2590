"""Counting the episodes above a level that were caught, and those that were announced in vain."""

import numpy as np
from numpy.typing import NDArray

from tyndall_shared.arrays import Mask
from tyndall_shared.hours import HOUR_S
from tyndall_tables.windows import Windows
from tyndall_trainer.forecasting.results import Episodes

# An episode has at least this many hours above the level, and is caught if one of its first so
# many was announced. A shorter break does not end an episode, or an announcement.
MIN_EPISODE_HOURS = 3
# None is under `MIN_EPISODE_HOURS`, so what catches an episode was forecast before it began.
HOURS_AHEAD = (3, 6, 12, 24)


def count_episodes(announced: Mask, windows: Windows, level: float) -> list[Episodes]:
    """`announced` is [window, hour ahead]. Only hours that were forecast and measured count."""
    counts = []
    for ahead in HOURS_AHEAD:
        truth = windows.targets[:, ahead - 1]
        measured = np.isfinite(truth)
        hours = windows.starts_s[measured] // HOUR_S
        above, warned = truth[measured] > level, announced[measured, ahead - 1]
        episodes = [rows for rows in _runs(above, hours) if len(rows) >= MIN_EPISODE_HOURS]
        onsets = [rows[hours[rows] < hours[rows[0]] + MIN_EPISODE_HOURS] for rows in episodes]
        announcements = _runs(warned, hours)
        counts.append(
            Episodes(
                hours_ahead=ahead,
                episodes=len(episodes),
                caught=sum(bool(warned[rows].any()) for rows in onsets),
                announcements=len(announcements),
                false_announcements=sum(not above[rows].any() for rows in announcements),
                clean_hours=int((~above).sum()),
                clean_hours_announced=int((warned & ~above).sum()),
            )
        )
    return counts


def _runs(chosen: Mask, hours: NDArray[np.int64]) -> list[NDArray[np.int64]]:
    """The chosen rows, split wherever a break is long enough to end an episode."""
    rows = np.flatnonzero(chosen)
    breaks = np.flatnonzero(np.diff(hours[rows]) > MIN_EPISODE_HOURS) + 1
    return np.split(rows, breaks) if len(rows) else []
