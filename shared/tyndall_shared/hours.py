"""The hour rule: what makes an hourly mean, and how its time is written."""

import time

MINUTE_S, HOUR_S, DAY_S = 60, 3600, 86_400
WINDOW_HOURS = 24
FORECAST_HOURS = 24

# The share of its period that a mean needs, as in US EPA practice.
COMPLETE_SHARE = 0.75

# An hour is named by its start, in UTC.
TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"


def stamp(unix_s: float) -> str:
    """ISO 8601 in UTC."""
    return time.strftime(TIME_FORMAT, time.gmtime(unix_s))
