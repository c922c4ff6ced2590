"""Which of the stations' and sensors' hours are believed."""

from typing import NamedTuple

import numpy as np

from tyndall_hub.calibration.stations.state import HOURLY_PERSISTENCE, Stations, Table, scaled
from tyndall_shared.arrays import Doubles, Mask, median
from tyndall_shared.geography import distances_km

REACH_KM = 100.0
AT_STATION_KM = 0.1
# Hours of one value after which an instrument is stuck. A dead sensor reads exactly zero.
STUCK_STATION_HOURS = 6
STUCK_SENSOR_HOURS = 12
DEAD_SENSOR_HOURS = 3
# A station is compared with the median of so many sensors, so that two may have failed.
SENSORS_AROUND = 5
# Its difference from them may change by so many standard deviations. Once it is doubted, it must
# come back within the smaller number.
STATION_OUTLIER_SD = 4.5
STATION_RETURN_SD = 2.5
# A station that varies by less than this share of its sensors' spread is stuck, though it jitters.
FLAT_SHARE = 0.2
MIN_SPREAD = 0.2


class Screened(NamedTuple):
    """By hour and station."""

    believed: Mask
    outvoted: Mask  # Not believed, while another station within reach is.
    difference: Doubles  # From the sensors around it, or NaN.
    shared: Doubles  # As much of that as the sensors at the station show too, if it has any.
    change: Doubles  # In the difference since the hour before, if that hour was believed.
    rows: Table  # The stations' rows at the day's end.


def repeats(values: Doubles, rows: Table) -> Doubles:
    """For how many hours before each [hour, column] the value has been the same."""
    same = values == np.vstack([rows["last"], values[:-1]])
    hour = np.arange(len(values))[:, None]
    began = np.maximum.accumulate(np.where(same, -np.inf, hour), axis=0)
    return np.where(np.isinf(began), hour + 1 + rows["repeats"], hour - began)


def stuck_sensors(raw: Doubles, repeated: Doubles) -> Mask:
    return repeated + 1 >= np.where(raw == 0, DEAD_SENSOR_HOURS, STUCK_SENSOR_HOURS)


def screen(stations: Stations, rows: Table, sensors: Doubles, distance_km: Doubles) -> Screened:
    """Leave out a station that is stuck, or far from its sensors with no other station to agree.

    `sensors` is [hour, sensor] on the logarithmic scale, and `distance_km` [station, sensor].
    """
    rows, repeated = rows.copy(), repeats(stations.pm25, rows)
    values = scaled(np.maximum(stations.pm25, 0))
    around = _median_within(REACH_KM, sensors, distance_km)
    working = np.isfinite(values) & (repeated + 1 < STUCK_STATION_HOURS) & ~rows["flat"]
    difference = np.where(working, values - around, np.nan)
    beside = values - _median_within(AT_STATION_KM, sensors, distance_km)
    shared = difference.clip(np.minimum(beside, 0), np.maximum(beside, 0))
    shared = np.where(np.isnan(beside), difference, shared)

    # Dust or fog parts every station from its sensors, and by about as much. So does smoke
    # between the stations, which only a sensor at one can tell from fog.
    others = distances_km(stations.places, stations.places) <= REACH_KM
    others &= stations.keys[:, None] != stations.keys
    mine, theirs = difference[:, :, None], difference[:, None, :]
    confirmed = (others & (np.abs(mine - theirs) < np.abs(mine) / 2)).any(axis=2)
    confirmed &= (difference > 0) | np.isfinite(beside)

    doubted, change = _follow(rows, difference, confirmed)
    believed = working & ~doubted
    spread = _spread(np.where(np.isnan(values), np.nan, around))
    limit = FLAT_SHARE * np.maximum(spread, MIN_SPREAD)
    rows["flat"] = (_spread(values) < limit) & ((spread > MIN_SPREAD) | rows["flat"])
    rows["repeats"] = repeated[-1]
    return Screened(believed, ~believed & (believed @ others), difference, shared, change, rows)


def _follow(rows: Table, difference: Doubles, confirmed: Mask) -> tuple[Mask, Doubles]:
    """Doubt each hour that is far from the last believed one. Brings `rows` to the day's end."""
    doubted, change = np.zeros(difference.shape, bool), np.empty_like(difference)
    last, memory, was_doubted = rows["difference"], rows["memory"], rows["doubted"]
    hourly, usual = rows["change_variance"], rows["variance"]
    for hour, now in enumerate(difference):
        moved, measured = now - memory * last, np.isfinite(now)
        limit = np.where(was_doubted, STATION_RETURN_SD, STATION_OUTLIER_SD)
        far = moved**2 > limit**2 * (hourly + (1 - memory**2) * usual)
        far |= now**2 > STATION_OUTLIER_SD**2 * usual
        doubted[hour] = far & ~confirmed[hour]
        change[hour] = np.where(memory == 1, moved, np.nan)
        was_doubted = np.where(measured, doubted[hour], was_doubted)
        taken = measured & ~doubted[hour]
        last, memory = np.where(taken, now, last), np.where(taken, 1, memory * HOURLY_PERSISTENCE)
    rows["difference"], rows["memory"], rows["doubted"] = last, memory, was_doubted
    return doubted, change


def _spread(values: Doubles) -> Doubles:
    """Twice the median deviation, which a plume of a few hours does not move."""
    return 2 * median(np.abs(values - median(values, 0, min_count=len(values) // 2)), 0)


def _median_within(km: float, sensors: Doubles, distance_km: Doubles) -> Doubles:
    """[hour, station]: the median of the nearest sensors that have a value."""
    if not (most := (distance_km <= km).sum(axis=1).max(initial=0)):
        return np.full((len(sensors), len(distance_km)), np.nan)
    order = np.argsort(distance_km, axis=1, kind="stable")[:, :most]
    in_reach = np.take_along_axis(distance_km, order, 1) <= km
    usable = np.isfinite(sensors)[:, order] & in_reach
    first = np.argsort(~usable, axis=2, kind="stable")[..., :SENSORS_AROUND]
    hours, stations = np.ogrid[: len(sensors), : len(order)]
    values = sensors[hours[..., None], order[stations[..., None], first]]
    return median(np.where(np.take_along_axis(usable, first, 2), values, np.nan), axis=2)
