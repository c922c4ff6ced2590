"""Air quality indices of PM2.5. Concentrations are in µg/m³."""

import math
from collections.abc import Sequence

NOWCAST_HOURS = 12

# US EPA, in force since 6 May 2024: concentrations in tenths of µg/m³, and their index values.
_US_BANDS = {
    "good": (0, 90, 0, 50),
    "moderate": (91, 354, 51, 100),
    "unhealthy_for_sensitive_groups": (355, 554, 101, 150),
    "unhealthy": (555, 1254, 151, 200),
    "very_unhealthy": (1255, 2254, 201, 300),
    "hazardous": (2255, 3254, 301, 500),
}
US_CATEGORIES = tuple(_US_BANDS)
# The top of each category but the last, in µg/m³ and as an AQI.
US_EDGES = tuple(band[1] / 10 for band in _US_BANDS.values())[:-1]
US_AQI_EDGES = tuple(band[3] for band in _US_BANDS.values())[:-1]

# European Air Quality Index, 2024 revision: each band's upper edge, taken as inclusive.
_EU_BANDS = {
    "good": 5.0,
    "fair": 15.0,
    "moderate": 50.0,
    "poor": 90.0,
    "very_poor": 140.0,
    "extremely_poor": math.inf,
}
EU_BANDS = tuple(_EU_BANDS)
EU_EDGES = tuple(_EU_BANDS.values())[:-1]


def nowcast(hours: Sequence[float | None]) -> float | None:
    """EPA's NowCast of hourly means, newest first. It needs two of the newest three."""
    known = {
        age: max(mean, 0.0)
        for age, mean in enumerate(hours[:NOWCAST_HOURS])
        if mean is not None and math.isfinite(mean)
    }
    if sum(age < 3 for age in known) < 2:
        return None
    highest = max(known.values())
    weight = max(min(known.values()) / highest, 0.5) if highest else 1.0
    return sum(weight**age * mean for age, mean in known.items()) / sum(weight**a for a in known)


def us_aqi(concentration: float) -> int:
    """The US AQI of a NowCast or a 24-hour mean. It is not defined for a single hour."""
    low, high, index_low, index_high = _US_BANDS[us_category(concentration)]
    above = tenths(concentration) - low
    return math.floor(index_low + (index_high - index_low) * above / (high - low) + 0.5)


def us_category(concentration: float) -> str:
    """The US AQI category of a NowCast or a 24-hour mean."""
    truncated = tenths(concentration)
    return next((name for name, band in _US_BANDS.items() if truncated <= band[1]), "hazardous")


def eu_band(hourly_mean: float) -> str:
    """The band of the European index for one hour's mean."""
    return next(name for name, edge in _EU_BANDS.items() if hourly_mean <= edge)


def tenths(concentration: float) -> int:
    """As the US AQI takes a concentration: truncated to tenths."""
    # Rounding first keeps a mean of 9.1s, computed as 9.0999…, in its category.
    return max(math.floor(round(concentration * 10, 5)), 0)
