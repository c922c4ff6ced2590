"""Cutting a record of hours into the windows that models see."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from tyndall_shared.arrays import Floats
from tyndall_shared.hours import HOUR_S


def windows(times_s: ArrayLike, values: ArrayLike, length: int, newest: ArrayLike) -> Floats:
    """[window, hour, channel], oldest hour first, with NaN for the hours that the record lacks.

    `times_s` are the hours' starts in rising order, and `values` is [hour, channel]. A window
    ends at each row that `newest` selects, as row numbers or as a mask. Hours that begin at
    another minute than the newest, as after a change of time zone, are not in its window.
    """
    rows = np.asarray(values, np.float32)
    if not len(rows):
        return np.empty((0, length, rows.shape[1]), np.float32)
    steps, remainders = np.divmod(np.diff(np.asarray(times_s, np.int64)), HOUR_S)
    # Any gap of a window's length or more is as good as one of that length, which saves memory.
    steps = np.where(remainders, length, np.minimum(steps, length))
    places = np.concatenate([[0], np.cumsum(steps)])
    spread = np.full((places[-1] + length, rows.shape[1]), np.nan, np.float32)
    spread[places + length - 1] = rows
    every = sliding_window_view(spread, (length, rows.shape[1]))[:, 0]
    return np.asarray(every[places[np.asarray(newest)]])
