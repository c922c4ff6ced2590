"""The hour rule: what makes an hourly mean, and how its time is written."""

HOUR_S = 3600
WINDOW_HOURS = 24
FORECAST_HOURS = 24

# The share of its period that a mean needs, as in US EPA practice.
COMPLETE_SHARE = 0.75

# An hour is named by its start, in UTC.
TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"
