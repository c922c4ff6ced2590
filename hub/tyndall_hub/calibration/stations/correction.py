"""Correcting each hour of a day, from the state at its start and the hours up to that one.

Three steps: the sensor's slow gain and its make's zero; the error that the make shares in this
hour's air, as seen by sensors nearer to the stations; and a comparison with the stations, which
can only raise the value. Arrays are [hour, sensor] unless they say otherwise.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tyndall_hub.calibration.stations import screening
from tyndall_hub.calibration.stations.screening import AT_STATION_KM, REACH_KM, Screened
from tyndall_hub.calibration.stations.state import (
    DAY_HOURS,
    FLOOR,
    GAIN,
    GAIN_STEP,
    HOURLY_VARIANCE,
    OFFSET,
    SITE_RATIO,
    Day,
    State,
    Table,
    aged,
    scaled,
)
from tyndall_shared.arrays import Doubles, Mask
from tyndall_shared.geography import distances_km

DISTANCE_POWER = 1.5

# The variance of one sensor's evidence on the hourly error, at a station and for each km from it.
EVIDENCE_VARIANCE = 0.01
EVIDENCE_VARIANCE_PER_KM = 0.02
EVIDENCE_HALVED_KM = 50.0
EVIDENCE_OUTLIER_SD = 5.0
# A sensor that has kept so far from the others for the last day or two gives no evidence.
ASTRAY_SD = 1.5
# The rest of that error is the other sensor's own, or its station's.
SHARED = 0.9

# A source can only add particles, so a value above the stations' is never lowered towards them.
# One that is below by a few standard deviations or less is raised by this share of the gap.
PULL = 0.35
SMALL_SD = 4.0
# An excess of more standard deviations is a local source, and gets back what the model held back.
LARGE_SD = 1.2

# The interval. Part of a sensor's usual departure from the stations is real local air, and this
# share of its variance is error. The gain is also in doubt by as much as the site may differ.
ERROR_SHARE = 0.4
SITE_VARIANCE_PER_ROOT_KM = 0.0035
MONITOR_SD = 0.04
EXCESS_SD = 0.25
SHORTFALL_SD = 0.4
Z_90 = 1.645


class Estimate(NamedTuple):
    """PM2.5 and its 90 % interval [µg/m³]."""

    pm25: Doubles
    low: Doubles
    high: Doubles


class Correction(NamedTuple):
    """The first two steps, which need no station's value. All is by sensor, or hour and sensor."""

    gain: Doubles
    gain_sd: Doubles
    zero: Doubles
    hourly_factor: Doubles
    hourly_variance: Doubles
    station_variance: Doubles
    shared_variance: Doubles
    station_km: Doubles

    def later(self, hours: Doubles) -> "Correction":
        """After so many hours without evidence."""
        hourly, variance = aged(np.log(self.hourly_factor), self.hourly_variance, hours)
        gain_sd = np.sqrt(self.gain_sd**2 + GAIN_STEP**2 * hours / DAY_HOURS)
        return self._replace(
            gain_sd=gain_sd, hourly_factor=np.exp(hourly), hourly_variance=variance
        )

    def value(self, start: Doubles) -> Doubles:
        slow = _with_gain(start, self.gain, self.zero)
        return np.maximum((slow + FLOOR) * self.hourly_factor - FLOOR, 0)

    def estimate(self, value: Doubles, expected: Doubles | float = np.nan) -> Estimate:
        """A value with its interval. `expected` is what the stations say of the place, if any."""
        share = value / (value + FLOOR)
        excess = np.fmax(value - expected, 0) / (value + FLOOR)
        variance = (
            np.where(np.isnan(expected), 1, ERROR_SHARE) * self.station_variance
            + self.shared_variance * self.hourly_variance / HOURLY_VARIANCE
            + (share * self.gain_sd) ** 2
            + share * SITE_VARIANCE_PER_ROOT_KM * np.sqrt(np.fmin(self.station_km, REACH_KM))
            + MONITOR_SD**2
            + (EXCESS_SD * excess) ** 2
        )
        # Far below the stations, the place may be clean or the sensor failing.
        shortfall = np.fmax(np.log((expected + FLOOR) / (value + FLOOR)), 0)
        low = (value + FLOOR) * np.exp(-Z_90 * np.sqrt(variance))
        high = (value + FLOOR) * np.exp(Z_90 * np.sqrt(variance + (SHORTFALL_SD * shortfall) ** 2))
        return Estimate(value, np.maximum(low - FLOOR, 0), high - FLOOR)


@dataclass(frozen=True)
class Corrected:
    estimate: Estimate
    correction: Correction
    applies: Mask  # Whether a station has ever been within reach. If not, the start value stands.
    provisional: Mask  # Most of the stations' weight is missing from the hour.
    replaced: Mask  # The sensor is stuck below the stations, so the value is theirs.

    # What learning needs besides.
    hourly: Doubles  # The error of the sensors that inform this one.
    sensors: Table
    screened: Screened
    repeats: Doubles
    nearest_km: Doubles  # [sensor], to a station that was known when the day began.
    informs: Doubles  # [sensor, sensor]: the weight of the first's evidence for the second.
    apart_km: Doubles  # [sensor, sensor]
    station_km: Doubles  # To the believed stations, taken together. Infinite if there are none.
    background: Doubles  # The stations' value at the sensor's place.
    expected: Doubles  # The same with the place's lasting difference.
    slow: Doubles  # After the first step. NaN where the sensor is stuck.
    own: Doubles  # After the second.
    disagreement: Doubles  # With the sensors around the stations.


def station_weights(distance_km: Doubles) -> Doubles:
    return np.where(distance_km <= REACH_KM, (distance_km + AT_STATION_KM) ** -DISTANCE_POWER, 0)


@np.errstate(divide="ignore", invalid="ignore")
def correct(state: State, day: Day) -> Corrected:
    rows, station_rows = state.sensor_rows(day), state.station_rows(day)
    repeats = screening.repeats(day.sensors.raw, rows)
    stuck = screening.stuck_sensors(day.sensors.raw, repeats)
    gain = np.exp(rows["terms"][:, GAIN])
    slow = np.where(stuck, np.nan, _with_gain(day.sensors.start, gain, rows["zero"]))
    astray = rows["disagreement"] ** 2 > ASTRAY_SD**2 * rows["neighbour_variance"]

    distance_km = distances_km(day.stations.places, day.sensors.places)
    screened = screening.screen(
        day.stations, station_rows, scaled(np.where(astray, np.nan, slow)), distance_km
    )
    weights = station_weights(distance_km)
    total = screened.believed @ weights
    station_km = total ** (-1 / DISTANCE_POWER)
    background = np.where(screened.believed, np.maximum(day.stations.pm25, 0), 0) @ weights / total
    lasting = rows["terms"][:, OFFSET] * (rows["level"] + FLOOR) - rows["zero"]
    expected = np.maximum(background * np.exp(rows["terms"][:, SITE_RATIO]) + lasting, 0)

    # Only what was known at the day's start may decide who informs whom: a station that first
    # reports in the evening must not change the morning.
    known_km = distances_km(state.recent_stations(day.number)["place"], day.sensors.places)
    nearest_km = known_km.min(axis=0, initial=np.inf)
    apart_km = distances_km(day.sensors.places, day.sensors.places)
    informs = _informs(day, nearest_km, apart_km)

    error = scaled(np.where(nearest_km <= AT_STATION_KM, background, expected)) - scaled(slow)
    around = np.where(screened.believed, np.nan_to_num(screened.shared), 0) @ weights / total
    disagreement = error - around
    evidence_weight = ~astray * _evidence_weight(rows, disagreement, station_km)
    # A sensor whose gain is still catching up with it must not pass that on.
    evidence = np.nan_to_num(error - rows["disagreement"])
    hourly, hourly_variance = _follow(
        rows, (evidence_weight * evidence) @ informs, evidence_weight @ informs
    )

    correction = Correction(
        gain=gain,
        gain_sd=np.sqrt(rows["covariance"][:, GAIN, GAIN]),
        zero=rows["zero"],
        hourly_factor=np.exp(SHARED * hourly),
        hourly_variance=hourly_variance,
        station_variance=rows["station_variance"],
        shared_variance=rows["shared_variance"],
        station_km=np.fmin(nearest_km, station_km),
    )
    own = correction.value(day.sensors.start)
    replaced = stuck & (expected > own + FLOOR)
    value = np.where(
        replaced, expected, _against_stations(rows, own, expected, day.sensors.calibrated)
    )
    _, low, high = correction.estimate(value, expected)
    present = np.isfinite(day.stations.pm25) @ weights
    return Corrected(
        estimate=Estimate(value, np.minimum(low, own), high),
        correction=correction,
        applies=(rows["days"] > 0) | (np.cumsum(total, axis=0) > 0),
        provisional=present < station_weights(known_km).sum(axis=0) / 2,
        replaced=replaced,
        hourly=hourly,
        sensors=rows,
        screened=screened,
        repeats=repeats,
        nearest_km=nearest_km,
        informs=informs,
        apart_km=apart_km,
        station_km=station_km,
        background=background,
        expected=expected,
        slow=slow,
        own=np.where(stuck, np.nan, own),
        disagreement=disagreement,
    )


def unsettled(rows: Table) -> Doubles:
    """The variance that the slow terms still add to a comparison with the stations."""
    covariance = rows["covariance"]
    own = covariance[:, GAIN, GAIN] + covariance[:, SITE_RATIO, SITE_RATIO]
    return np.asarray(own - 2 * covariance[:, GAIN, SITE_RATIO])


def _with_gain(start: Doubles, gain: Doubles, zero: Doubles) -> Doubles:
    return np.maximum(gain * start - zero, 0)


def _informs(day: Day, nearest_km: Doubles, apart_km: Doubles) -> Doubles:
    """A sensor informs those of its make that are at least twice as far from a station.

    So none corrects itself, and a district's sensors cannot talk each other out of its smoke.
    """
    sensors = day.sensors
    informs = nearest_km[:, None] <= np.maximum(nearest_km / 2, AT_STATION_KM)
    informs &= (nearest_km <= REACH_KM) & (apart_km <= REACH_KM)
    informs &= (sensors.makes[:, None] == sensors.makes) & (sensors.keys[:, None] != sensors.keys)
    return np.asarray(informs / (1 + apart_km / EVIDENCE_HALVED_KM))


def _evidence_weight(rows: Table, disagreement: Doubles, station_km: Doubles) -> Doubles:
    """Falls to nothing for a sensor that has failed, or stands in a plume of its own."""
    doubt = unsettled(rows)
    squared = np.maximum(disagreement**2, (disagreement - rows["disagreement"]) ** 2)
    size = squared / (EVIDENCE_OUTLIER_SD**2 * (rows["neighbour_variance"] + doubt))
    variance = EVIDENCE_VARIANCE + EVIDENCE_VARIANCE_PER_KM * station_km + doubt
    return np.where(size < 1, (1 - size) ** 2 / variance, 0)


def _follow(rows: Table, weighted_error: Doubles, weight: Doubles) -> tuple[Doubles, Doubles]:
    """A Kalman filter through the hours. Without evidence, the last correction fades."""
    means, variances = np.empty_like(weight), np.empty_like(weight)
    mean, variance = rows["hourly"], rows["hourly_variance"]
    for hour in range(len(weight)):
        mean, variance = aged(mean, variance, 1)
        variance = variance / (1 + variance * weight[hour])
        mean = mean + variance * (weighted_error[hour] - weight[hour] * mean)
        means[hour], variances[hour] = mean, variance
    return means, variances


def _against_stations(rows: Table, own: Doubles, expected: Doubles, calibrated: Mask) -> Doubles:
    """Raise a value that is a little below the stations', and restore a large excess over them."""
    departure = np.nan_to_num(scaled(own) - scaled(expected))
    size = departure**2 / (rows["station_variance"] + unsettled(rows))
    small, large = 1 / (1 + size**2 / SMALL_SD**4), size**2 / (size**2 + LARGE_SD**4)
    raised = (own + FLOOR) * np.exp(-PULL * small * np.minimum(departure, 0)) - FLOOR
    return np.asarray(raised + ~calibrated * rows["held_back"] * large * np.fmax(own - expected, 0))
