"""Splits of a co-location for validation: later weeks, and dirtier ones."""

import numpy as np
import pandas as pd

from tyndall_shared.arrays import Mask
from tyndall_shared.hours import HOUR_S, WINDOW_HOURS
from tyndall_tables.windows import Windows

Fold = tuple[Mask, Mask]  # The windows to fit on, and those to judge on.

DIRTIEST_SHARE = 0.3
WEEK_HOURS, SHORT_BLOCK_HOURS = 168, 72
MIN_BLOCKS = 12


def later_weeks(windows: Windows, first_share: float, last_share: float | None = None) -> Fold:
    """A block between these shares of the record, and all that came a day or more before it."""
    starts_s, first_s = windows.starts_s, windows.time_at(first_share)
    end_s = windows.time_at(last_share) if last_share else np.inf
    return starts_s < first_s - WINDOW_HOURS * HOUR_S, (starts_s >= first_s) & (starts_s < end_s)


def dirtiest_weeks(windows: Windows) -> Fold:
    """The dirtiest weeks, and all the others. A short record is cut into three-day blocks."""
    hours = (windows.starts_s - windows.starts_s.min()) // HOUR_S
    long = len(np.unique(hours // WEEK_HOURS)) >= MIN_BLOCKS
    blocks = hours // (WEEK_HOURS if long else SHORT_BLOCK_HOURS)
    means = pd.Series(windows.targets).groupby(blocks).mean()
    dirty = np.isin(blocks, means.nlargest(max(round(DIRTIEST_SHARE * len(means)), 1)).index)
    return ~dirty, dirty
