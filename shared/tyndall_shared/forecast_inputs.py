"""What a forecaster takes besides a site's own history: its neighbours and the weather.

Neighbours have neither names nor an order. A forecaster judges each by how it went with the site
over the window, so one file serves every node of a network.
"""

import numpy as np

from tyndall_shared.arrays import Floats
from tyndall_shared.hours import FORECAST_HOURS

MAX_NEIGHBOURS = 8

# The last axis of `weather`, and the columns of a weather table.
WEATHER_CHANNELS = (
    "temperature",  # °C
    "humidity",  # %
    "dew_point",  # °C
    "pressure",  # hPa
    "rain",  # mm
    "wind_speed",  # m/s
    "wind_direction",  # degrees, whence it blows
    "boundary_layer_height",  # m
)
WEATHER_PAST_HOURS = 24
# The hours of `weather`, counted from the newest hour of the window: a day past and a day ahead.
WEATHER_OFFSETS = range(1 - WEATHER_PAST_HOURS, FORECAST_HOURS + 1)


def closest_neighbours(window: Floats, neighbours: Floats) -> Floats:
    """Bring [window, hour, site] to `MAX_NEIGHBOURS` sites: pad it, or keep the most alike."""
    spare = MAX_NEIGHBOURS - neighbours.shape[-1]
    if spare >= 0:
        return np.pad(neighbours, ((0, 0), (0, 0), (0, spare)), constant_values=np.nan)
    differences = np.abs(neighbours - window[..., :1])
    shared_hours = np.isfinite(differences).sum(axis=1)
    distance = np.nansum(differences, axis=1) / shared_hours.clip(min=1)
    distance[(shared_hours == 0) | ~np.isfinite(neighbours[:, -1])] = np.inf
    closest = np.argsort(distance, axis=-1)[:, None, :MAX_NEIGHBOURS]
    return np.take_along_axis(neighbours, closest, axis=-1)


def no_weather(count: int) -> Floats:
    """The `weather` of `count` windows with every value missing, for a caller to fill in."""
    return np.full((count, len(WEATHER_OFFSETS), len(WEATHER_CHANNELS)), np.nan, np.float32)
