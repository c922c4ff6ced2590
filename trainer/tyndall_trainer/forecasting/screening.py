"""Whether a record can teach a forecaster, and which of its hours cannot."""

import logging

from tyndall_shared.errors import TyndallError
from tyndall_trainer.forecasting.record import Series

MIN_HOURS = 21 * 24
# Clean air can hold an instrument at its lowest value for a day or two.
MIN_STUCK_HOURS = 72


def screened(series: Series) -> Series:
    """`series` without its stuck hours, which would pass for perfect forecasts."""
    values = series.dropna()
    runs = (values != values.shift()).cumsum()
    stuck = values.groupby(runs).transform("size") >= MIN_STUCK_HOURS
    values, set_aside = values[~stuck], ""
    if stuck.any():
        first, last = stuck.index[stuck][[0, -1]]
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
