"""A made-up town: its sensors, the problems of some of them, and the air that they read."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tyndall_shared.arrays import Doubles
from tyndall_shared.hours import DAY_S, HOUR_S

Problem = Literal["drifting", "stuck", "repaired", "silent", "faulty", "paused", "retired"]

NAME = "Alderwick"
CENTRE = 52.31, -1.04  # In open country, so that no real street seems to have this air.
KM_PER_DEGREE = 111.2
HISTORY_S = 42 * DAY_S

# How long before the demo's start each thing began.
PLUME_S = 10 * HOUR_S
REGIONAL_SMOKE_S = 24 * DAY_S
PROBLEM_AGE_S: dict[Problem | None, int] = {
    "drifting": 9 * DAY_S,
    "stuck": 4 * DAY_S,
    "repaired": 13 * DAY_S,
    "faulty": 5 * HOUR_S,
    "paused": 3 * HOUR_S,
    "silent": 14 * HOUR_S,
    "retired": 16 * DAY_S,
}
DRIFTED_GAIN = 0.45
STUCK_AT = 4.2
FIRE_KM = -3.3, -1.9


@dataclass(frozen=True)
class DemoSensor:
    name: str
    east_km: float
    north_km: float
    problem: Problem | None = None
    shares_location: bool = True
    accepts_models: bool = True
    # "purpleair", "airgradient", "sds011" or "station". None for a Tyndall node.
    make: str | None = None
    at_home: bool = False
    indoor: bool = False

    @property
    def id(self) -> str:
        return self.name.lower().replace(" ", "-")

    @property
    def latitude(self) -> float:
        return round(CENTRE[0] + self.north_km / KM_PER_DEGREE, 4)

    @property
    def longitude(self) -> float:
        km_per_degree = KM_PER_DEGREE * math.cos(math.radians(CENTRE[0]))
        return round(CENTRE[1] + self.east_km / km_per_degree, 4)


SENSORS = (
    DemoSensor("Town Hall", 0.1, 0.1),
    DemoSensor("Market Square", -0.7, 0.6),
    DemoSensor("Railway Station", -0.9, -0.5),
    DemoSensor("Canal Wharf", -1.9, -1.0),
    DemoSensor("Foundry Road", -2.7, -1.6),
    DemoSensor("Tannery Lane", -1.5, -1.9),
    DemoSensor("Riverside School", -2.3, 0.0),
    DemoSensor("Library", 1.0, 0.8, "drifting"),
    DemoSensor("Hospital", 1.6, -0.2),
    DemoSensor("Ring Road", 0.3, -1.1),
    DemoSensor("Sports Ground", 1.5, -1.6, "stuck"),
    DemoSensor("South Gate", 0.0, -2.2),
    DemoSensor("Orchard Close", 2.8, -1.0, "faulty", at_home=True),
    DemoSensor("East Common", 3.5, 0.1),
    DemoSensor("College", 2.3, 0.8),
    DemoSensor("Beacon Hill", 3.0, 1.8, accepts_models=False),
    DemoSensor("Water Tower", 1.4, 2.0, "silent"),
    DemoSensor("North School", 0.0, 1.6),
    DemoSensor("Allotments", -1.4, 2.0, "paused"),
    DemoSensor("Mill Pond", -2.0, 1.1, "repaired"),
    DemoSensor("West Meadow", -3.4, 0.8),
    DemoSensor("Bus Depot", -3.6, -0.6),
    DemoSensor("Old Fire Station", 0.7, -0.4, "retired"),
    DemoSensor("Rooftop Garden", 0.6, 1.1, shares_location=False),
)
# What people in the town already own, and its two public stations.
OTHERS = (
    DemoSensor("Chapel Street", -1.3, 0.1, make="purpleair", at_home=True),
    DemoSensor("Quarry View", 2.2, -2.1, "faulty", make="purpleair", at_home=True),
    DemoSensor("Vicarage Garden", 0.7, 2.3, make="airgradient", at_home=True),
    DemoSensor("Nursery Playroom", -0.2, 0.9, make="airgradient", indoor=True),
    DemoSensor("Weavers Row", -2.8, 1.8, make="sds011", at_home=True),
    DemoSensor("Kiln Lane", 0.9, -2.4, make="sds011", at_home=True),
    DemoSensor("Central Monitoring Station", 0.4, 0.4, make="station"),
    DemoSensor("Park Monitoring Station", 2.4, -0.1, make="station"),
)
INDOOR_SHARE = 0.5


@dataclass(frozen=True)
class Town:
    """Everything is a function of time, so the history and the live readings agree."""

    start_s: int
    utc_offset_s: int

    def reports(self, sensor: DemoSensor, time_s: float) -> bool:
        gone = sensor.problem in ("silent", "retired")
        return not gone or time_s < self.start_s - PROBLEM_AGE_S[sensor.problem]

    def readings(self, sensor: DemoSensor, starts_s: Doubles) -> dict[str, Doubles]:
        """What the sensor reports for the 60 minutes from each of those times."""
        seed = (*SENSORS, *OTHERS).index(sensor)
        middles_s = starts_s + HOUR_S / 2
        afternoon = np.cos(2 * np.pi * (self._local_hour(middles_s) - 15) / 24)
        humidity = 68 - 14 * afternoon + 5 * self._smooth_noise(middles_s, 100, 40, 200)
        noise = np.exp(0.05 * self._smooth_noise(middles_s, 200 + seed, 2.1, 9))
        pm25 = self._air(sensor, middles_s) * noise
        if sensor.indoor:
            pm25, humidity = INDOOR_SHARE * pm25, humidity - 25
        affected = starts_s >= self.start_s - PROBLEM_AGE_S.get(sensor.problem, 0)
        if sensor.problem == "drifting":
            pm25 = np.where(affected, DRIFTED_GAIN * pm25, pm25)
        raw = 1.1 * pm25 * (1 + 0.12 * humidity / (100 - humidity.clip(max=93)))
        if sensor.make in ("purpleair", "airgradient"):  # A Plantower reads high.
            raw = 1.45 * raw
        if sensor.problem == "repaired":  # It was stuck for three days.
            affected &= starts_s < self.start_s - PROBLEM_AGE_S["repaired"] + 3 * DAY_S
        if sensor.problem in ("stuck", "repaired"):
            pm25, raw = np.where(affected, STUCK_AT, pm25), np.where(affected, STUCK_AT, raw)
        readings = {
            "pm25": pm25,
            "pm25_low": (0.84 * pm25 - 0.8).clip(min=0),
            "pm25_high": 1.2 * pm25 + 1.0,
            "pm25_raw": raw,
            "temperature": 11 + 4 * afternoon + 3 * self._smooth_noise(middles_s, 101, 60, 400),
            "humidity": humidity,
        }
        return {name: values.round(1) for name, values in readings.items()}

    def _air(self, sensor: DemoSensor, times_s: Doubles) -> Doubles:
        """The true PM2.5 [µg/m³]: weather, traffic and heating, and two episodes of smoke."""
        east, north = sensor.east_km, sensor.north_km
        hour = self._local_hour(times_s)
        weekday = ((times_s + self.utc_offset_s) // DAY_S + 3) % 7 < 5
        rush = _bump(hour - 8, 1.5) * np.where(weekday, 1, 0.25) + 0.8 * _bump(hour - 19, 2.2)
        urban = 1 + (0.25 + 0.7 * rush) * (0.25 + float(_bump(math.hypot(east, north), 1.8)))
        # The weather is calm around the start, so that the plume stands out.
        since_s = times_s - self.start_s
        weather = 0.42 * self._smooth_noise(times_s, 102, 30, 260) * (1 - _bump(since_s, DAY_S))
        local = 0.03 * (
            east * self._smooth_noise(times_s, 103, 5, 60)
            + north * self._smooth_noise(times_s, 104, 5, 60)
        )
        smoke = 52 * _bump(since_s + REGIONAL_SMOKE_S, 0.7 * DAY_S)
        return (5.2 * urban * np.exp(weather) + smoke) * np.exp(local) + _plume(sensor, since_s)

    def _local_hour(self, times_s: Doubles) -> Doubles:
        return (times_s + self.utc_offset_s) / HOUR_S % 24

    def _smooth_noise(
        self, times_s: Doubles, seed: int, shortest_h: float, longest_h: float
    ) -> Doubles:
        """Smooth noise with a standard deviation of 1, as a sum of waves with those periods."""
        random = np.random.default_rng(seed)
        periods_s = HOUR_S * random.uniform(shortest_h, longest_h, 8)
        turns = (times_s[:, None] - self.start_s) / periods_s + random.random(8)
        waves: Doubles = np.sin(2 * np.pi * turns).sum(axis=1) / 2
        return waves


def _plume(sensor: DemoSensor, since_s: Doubles) -> Doubles:
    """Smoke from a warehouse fire [µg/m³], on a wind that swings slowly across the town."""
    bearing = 0.55 - 0.5 * np.sin(since_s / PLUME_S * np.pi / 2)
    east, north = sensor.east_km - FIRE_KM[0], sensor.north_km - FIRE_KM[1]
    along = (east * np.cos(bearing) + north * np.sin(bearing)).clip(min=0)
    across = north * np.cos(bearing) - east * np.sin(bearing)
    burning = ((since_s + PLUME_S) / (3 * HOUR_S)).clip(0, 1) * _bump(since_s, 2 * PLUME_S)
    plume: Doubles = 125 * burning * np.exp(-along / 2.3) * _bump(across, 0.5 + 0.1 * along)
    return plume


def _bump(offset: Doubles | float, width: Doubles | float) -> Doubles:
    return np.asarray(np.exp(-0.5 * (offset / width) ** 2))
