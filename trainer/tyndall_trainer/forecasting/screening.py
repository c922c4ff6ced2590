"""What in a record is of no use: stuck hours, the site among its neighbours, other periods."""

import logging

import numpy as np
import pandas as pd

from tyndall_shared.errors import TyndallError
from tyndall_shared.stuck import stuck_hours
from tyndall_trainer.forecasting.record import Record, Series

MIN_HOURS = 21 * 24


def screened(series: Series) -> Series:
    """`series` without its stuck hours, which would pass for perfect forecasts."""
    values = series.dropna()
    stuck = stuck_hours(np.asarray(values, float))
    values, set_aside = values[~stuck], ""
    if stuck.any():
        first, last = series.dropna().index[stuck][[0, -1]]
        set_aside = (
            f"Set aside {stuck.sum():,} hours in which the value was stuck "
            f"(between {first:%Y-%m-%d %H:%M} and {last:%Y-%m-%d %H:%M} UTC)."
        )
    if len(values) < MIN_HOURS:
        raise TyndallError(
            f"too little data: {len(values)} hours have a value, "
            f"and a forecaster needs three weeks ({MIN_HOURS} hours). {set_aside}".strip()
        )
    if values.mean() <= 0:
        raise TyndallError("the record's mean is not above 0, so it is no concentration")
    if set_aside:
        logging.getLogger("tyndall").warning(set_aside)
    return values


def without_site(neighbours: pd.DataFrame, series: Series) -> pd.DataFrame:
    """A network's table often holds the site itself, which is no neighbour."""
    differences = neighbours.reindex(series.index).sub(series, axis=0).abs()
    same = (differences.max() < 0.01) & (differences.count() >= 24)
    return neighbours.loc[:, ~same]


def inputs_outside_the_record(record: Record) -> list[str]:
    """The inputs that were given, but have nothing from the record's first value to its last."""
    hours = record.series.dropna().index
    if hours.empty:
        return []
    margin = pd.Timedelta(hours=1)  # Their hours may begin at :30.
    outside = []
    for name, table in {"neighbours": record.neighbours, "weather": record.weather}.items():
        if table is not None:
            during = table[hours[0] - margin : hours[-1] + margin]
            if not during.drop(columns="lead_hours", errors="ignore").count().any():
                outside.append(name)
    return outside
