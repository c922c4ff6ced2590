"""A record as forecasting examples: a week of history, and the day that followed."""

from dataclasses import replace
from typing import TypeAlias

import pandas as pd

from tyndall_shared.hours import FORECAST_HOURS
from tyndall_trainer.learning.windows import Windows, cut_windows, gather

Series: TypeAlias = "pd.Series[float]"

HISTORY_DAYS = 7
HISTORY_HOURS = HISTORY_DAYS * 24


def examples(series: Series, hours: int = HISTORY_HOURS) -> Windows:
    """A window for each measured hour. Its targets are the next hours, NaN where unmeasured."""
    table = series.to_frame("value")
    windows = cut_windows(table, ["value"], hours)
    ahead = gather(table, windows.starts_s, range(1, FORECAST_HOURS + 1))
    return replace(windows, targets=ahead[..., 0])
