"""Noticing a sensor that has stopped measuring but still answers.

Its samples are withheld long before the fault is declared, so that they are not on record.
Both detectors outlive a sensor's restarts, so that a restart does not pass for a cure.
"""

import math
from collections.abc import Callable

from tyndall_device.sensors.diagnosis import SensorFaultError
from tyndall_shared.hours import DAY_S

# Below this PM2.5 [µg/m³], a sensor may well see no particle at all.
CLEAN_PM25 = 0.5
# Air counts as being cleaned once its last half minute is under this share of its last ten,
# and under this PM2.5 [µg/m³]. Smoke that is only thinning does not vanish in a second.
FALLEN_SHARE, MAX_FALLEN_PM25 = 0.3, 10.0
RECENT_S, EARLIER_S = 30.0, 600.0
# How long zeros last before they are a fault: after dirty air, and where nothing came before.
SUDDEN_ZEROS_S, UNEXPLAINED_ZEROS_S = 120.0, 1800.0


class RepeatDetector:
    """A sound sensor's noise changes its reading within `limit_s`.

    One that reports in coarse steps also repeats itself, so its repeats count for `usual_s`.
    """

    def __init__(self, limit_s: float, uptime: Callable[[], float], usual_s: float = 0.0) -> None:
        self._limit_s, self._usual_s, self._uptime = limit_s, usual_s, uptime
        self._last: tuple[float, ...] = ()
        self._changed_at = 0.0

    def counts(self, reading: tuple[float, ...]) -> bool:
        if reading != self._last:
            self._last, self._changed_at = reading, self._uptime()
            return True
        unchanged_s = self._uptime() - self._changed_at
        if unchanged_s >= self._limit_s:
            raise SensorFaultError("it is stuck on one reading; cut its power, or replace it")
        return unchanged_s < self._usual_s


class ZeroDetector:
    """Tells air without particles, which comes gradually, from a failure, which comes at once."""

    def __init__(self, uptime: Callable[[], float]) -> None:
        self._uptime = uptime
        # Exponential moving means of PM2.5, over `RECENT_S` and `EARLIER_S`.
        self._recent: float | None = None
        self._earlier = 0.0
        self._sampled_at = uptime()
        self._zeros_since: float | None = None

    @property
    def zeros_for_a_day(self) -> bool:
        return self._zeros_since is not None and self._uptime() - self._zeros_since >= DAY_S

    def saw_particles(self, pm25: float) -> None:
        now = self._uptime()
        elapsed_s, self._sampled_at, self._zeros_since = now - self._sampled_at, now, None
        if self._recent is None:
            self._recent = self._earlier = pm25
        self._recent += (pm25 - self._recent) * -math.expm1(-elapsed_s / RECENT_S)
        self._earlier += (pm25 - self._earlier) * -math.expm1(-elapsed_s / EARLIER_S)

    def zero_is_true(self) -> bool:
        """Judge a sample without any particle."""
        self._sampled_at = self._uptime()
        if self._zeros_since is None:
            self._zeros_since = self._uptime()
        if self._recent is None:
            limit_s = UNEXPLAINED_ZEROS_S
        elif self._recent < max(CLEAN_PM25, min(FALLEN_SHARE * self._earlier, MAX_FALLEN_PM25)):
            return True
        else:
            limit_s = SUDDEN_ZEROS_S
        if self._uptime() - self._zeros_since >= limit_s:
            raise SensorFaultError("it is stuck at zero; cut its power, or replace it")
        return False
