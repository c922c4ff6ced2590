"""Hourly tables from the DataFrames that users of the Python API bring."""

import numpy as np
import pandas as pd

from tyndall_shared.channels import CLIMATE
from tyndall_shared.errors import TyndallError
from tyndall_shared.hours import HOUR_S
from tyndall_tables.provenance import Provenance
from tyndall_tables.readers.detect import WEATHER_COLUMNS
from tyndall_tables.readers.formatting import listed, quoted
from tyndall_tables.readers.plausibility import is_fraction
from tyndall_tables.readers.series import ORDER
from tyndall_tables.readers.times import EARLIEST_S, LATEST_S
from tyndall_tables.readers.units import POSSIBLE, quantity_of


def from_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """Make an hourly table of a DataFrame of hourly means, whose times must know their zone.

    Columns that are no channel are left out, and impossible values such as -999 become NaN.
    """
    refuse_skipped(frame)
    return _checked(frame, {name: quantity_of(name) for name in ORDER}, "pm25")


def weather_from_frame(frame: pd.DataFrame) -> pd.DataFrame:
    return _checked(frame, {name: quantity_of(name) for name in WEATHER_COLUMNS}, "wind_speed")


def stations_from_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """Every column but `time` is a station's PM2.5."""
    frame = frame.rename(columns=str)
    return _checked(
        frame, {name: "mass" for name in frame.columns if name != "time"}, "a station's"
    )


def refuse_skipped(table: pd.DataFrame, *more_channels: str) -> None:
    """A model must not go without a temperature or humidity that the files seem to have."""
    for channel, reason in Provenance.of(table).skipped:
        if channel in (*CLIMATE, *more_channels) and channel not in table:
            without = f", or do without it: --{channel}-column none" if channel in CLIMATE else ""
            raise TyndallError(reason + without)


def _checked(frame: pd.DataFrame, quantities: dict[str, str], example: str) -> pd.DataFrame:
    times, names = _times(frame), [name for name in quantities if name in frame]
    if not names:
        raise TyndallError(
            f"the table has no column such as {example}, only {listed(frame.columns)}"
        )
    if frame[names].columns.has_duplicates:
        raise TyndallError(f"the table has a column twice, among {listed(frame[names].columns)}")
    table = pd.DataFrame({name: _values(frame[name], quantities[name]) for name in names}, times)
    if "humidity" in table and is_fraction(table["humidity"]):
        raise TyndallError("the table's humidity stays under 1, as a fraction would; give it in %")
    return Provenance.of(frame).attach(table.sort_index())


def _times(frame: pd.DataFrame) -> pd.DatetimeIndex:
    given = pd.Index(frame["time"]) if "time" in frame else frame.index
    if not len(given):
        raise TyndallError("the table has no rows")
    if pd.api.types.is_numeric_dtype(given) or isinstance(given, pd.MultiIndex):
        raise TyndallError("the table needs a DatetimeIndex or a `time` column")
    try:
        zoneless = (
            given.tz is None
            if isinstance(given, pd.DatetimeIndex)
            else any(pd.Timestamp(time).tz is None for time in given.dropna())
        )
        times = pd.DatetimeIndex(pd.to_datetime(given, utc=True, format="ISO8601"), name="time")
    except (ValueError, TypeError) as error:
        raise TyndallError("the table's times must be timestamps or ISO 8601 text") from error
    if zoneless:
        raise TyndallError("the table's times have no zone; give them one with tz_localize")
    seconds = times.as_unit("ms").astype("int64").to_numpy() / 1000
    if not ((seconds >= EARLIEST_S) & (seconds < LATEST_S)).all():
        raise TyndallError("the table has times that are missing, or not from 1980 to 2099")
    if times.has_duplicates:
        raise TyndallError(f"the table has {times[times.duplicated()][0]} more than once")
    if len(np.unique(seconds % HOUR_S)) > 1 or seconds[0] % 60:
        raise TyndallError("the table's times are not the starts of hours; resample it to hours")
    return times.as_unit("us")


def _values(column: "pd.Series[float]", quantity: str) -> "np.ndarray":
    try:
        values = pd.to_numeric(column).to_numpy(float, na_value=np.nan)
    except (ValueError, TypeError) as error:
        raise TyndallError(
            f"the column {quoted(column.name)} holds things that are not numbers"
        ) from error
    lowest, highest = POSSIBLE[quantity]
    return np.where((values >= lowest) & (values <= highest), values, np.nan)
