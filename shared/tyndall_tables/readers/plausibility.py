"""Refusing a column whose values show that it is not what its layout says."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from tyndall_shared.channels import CLIMATE, COUNTS
from tyndall_shared.errors import TyndallError
from tyndall_shared.hours import HOUR_S
from tyndall_tables.readers.formatting import listed, quoted
from tyndall_tables.readers.layout import ASSUMED
from tyndall_tables.readers.units import POSSIBLE
from tyndall_tables.readers.values import DISAGREEING, IMPOSSIBLE, ColumnReader

# A spreadsheet damages only some values, such as 3.77 but not 28.18, so what is left is biased.
MAX_WORD_SHARE, MAX_DAMAGED_SHARE = 0.1, 0.03
# A PurpleAir channel has failed past both of these. Rows too low to disagree do not count, or
# clean air would hide a channel that is stuck at 0.
MAX_DISAGREEING_ROWS, MAX_DISAGREEING_SHARE = 10, 0.25
MIN_HOURS_TO_TELL_SMOOTHING = 600
MAX_CELSIUS = {0.5: 45, 0.9: 55}  # By quantile. A housing in the sun gets hotter than the air.
MAX_DEW_POINT = 36  # [°C] Above any that has been measured outdoors.
MAX_FRACTION = 1.1


def check(reader: ColumnReader, channels: Mapping[str, "pd.Series[float]"]) -> None:
    """`channels` has the valid values of this column and of those beside it, by Unix seconds."""
    check_numbers(reader)
    values, humidity = channels[reader.column.channel], channels.get("humidity", pd.Series())
    problem = (
        _failed_channel(reader)
        or _not_hourly(reader, values)
        or _wrong_unit(reader, values, humidity)
        or _counts_above(reader, channels)
    )
    if problem:
        raise TyndallError(f"{quoted(reader.column.name)} {problem}")


def is_fraction(humidity: "pd.Series[float]") -> bool:
    """No outdoor air stays under 1 %. A sensor that is stuck at 0 is another matter."""
    return bool(0 < humidity.quantile(0.9) <= MAX_FRACTION)


def check_numbers(reader: ColumnReader) -> None:
    texts, total = reader.texts.total(), reader.numbers + reader.texts.total()
    damaged = sum(count for text, count in reader.texts.items() if re.search(r"\d", text))
    allowed = max(1, MAX_WORD_SHARE * total) if reader.numbers else 0
    if texts > allowed or damaged > max(2, MAX_DAMAGED_SHARE * total):
        raise TyndallError(
            f"{texts:,} of {total:,} cells in {quoted(reader.column.name)} are not numbers, such "
            f"as {listed(dict(reader.texts.most_common(3)))}; use the file as it was before a "
            "spreadsheet saved it, or, if they mean no value, list them with --missing"
        )


def _failed_channel(reader: ColumnReader) -> str | None:
    allowed = max(MAX_DISAGREEING_ROWS, MAX_DISAGREEING_SHARE * reader.could_disagree)
    if reader.dropped[DISAGREEING] > allowed:
        return "has a failed channel, as A and B disagree; name the good one with --column"
    return None


def _not_hourly(reader: ColumnReader, values: "pd.Series[float]") -> str | None:
    if len(values) > 6 and not (np.diff(values.index) % (24 * HOUR_S)).any():
        return "has values 24 h or more apart, but hourly ones are needed"
    if reader.column.is_guess and reader.column.quantity == "mass" and _is_running_mean(values):
        return "behaves like a running 24-hour mean; if it is hourly, name it with --column"
    return None


def _wrong_unit(
    reader: ColumnReader, values: "pd.Series[float]", humidity: "pd.Series[float]"
) -> str | None:
    quantity, reason = reader.column.quantity, reader.column.unit_reason
    mostly_impossible = reader.dropped[IMPOSSIBLE] > reader.numbers / 2
    if quantity == "humidity" and reason != "--humidity-unit" and is_fraction(values):
        return "stays under 1, as a fraction would; give --humidity-unit"
    if reason != ASSUMED or len(values) + reader.dropped[IMPOSSIBLE] < 3:
        return None
    if quantity == "mass" and 0 < values.quantile(0.9) < 0.5 and values.max() < 1.5:
        return "has no unit, and is low enough to be mg/m³; give --unit"
    if quantity == "temperature" and (mostly_impossible or _too_hot(values, humidity)):
        return "has no unit, and is too high for °C; give --temperature-unit"
    if mostly_impossible and quantity not in ("mass", *CLIMATE):
        return "is mostly outside of {:g} to {:g}; check its unit".format(*POSSIBLE[quantity])
    return None


def _counts_above(reader: ColumnReader, channels: Mapping[str, "pd.Series[float]"]) -> str | None:
    """Tyndall's counts are of all particles up to a size, and a Plantower's of those above it."""
    if reader.column.channel not in COUNTS or reader.column.quantity == "mass":
        return None  # A station in a wide table may be named like a count.
    smallest, *larger = (channels[name].mean() for name in COUNTS if name in channels)
    return "counts the particles above its size" if larger and larger[-1] < smallest else None


def _too_hot(temperature: "pd.Series[float]", humidity: "pd.Series[float]") -> bool:
    """A damp winter at 42 °F could pass for a heat wave, but for the water that it would hold."""
    if any(temperature.quantile(share) > limit for share, limit in MAX_CELSIUS.items()):
        return True
    if temperature.quantile(0.9) <= MAX_DEW_POINT:
        return False
    # In damp air the dew point falls by 1 °C for each 5 %. A worn sensor stays at its top.
    depression = (100 - humidity[humidity.between(50, 98)].groupby(level=0).mean()) / 5
    dew_point = temperature.groupby(level=0).mean() - depression
    return bool((dew_point > MAX_DEW_POINT).sum() > 0.1 * len(temperature))


def _is_running_mean(values: "pd.Series[float]") -> bool:
    """What enters a running 24-hour mean leaves it a day later.

    So each change is undone after 24 hours, and only then. In real air the changes a day apart
    go the same way, if any.
    """
    if len(values) < MIN_HOURS_TO_TELL_SMOOTHING or np.median(np.diff(values.index)) != HOUR_S:
        return False
    values = values[~values.index.duplicated()]
    values = values.reindex(np.arange(values.index.min(), values.index.max() + 1, HOUR_S))
    is_smooth, changes = values.diff(1).std() < 0.3 * values.diff(12).std(), values.diff(3)
    if not is_smooth:
        return False
    with np.errstate(invalid="ignore", divide="ignore"):
        day, *others = (
            changes.corr(changes.shift(h), min_periods=100) for h in (24, 18, 30, 48, 72)
        )
    return bool(-0.62 < day < -0.2 and all(abs(other) < 0.7 * abs(day) for other in others))
