"""Noticing a sensor that repeats itself."""

from collections.abc import Callable

from tyndall_device.sensors.diagnosis import SensorFaultError


class StuckWatch:
    """It outlives a sensor's restarts, so that a restart does not pass for a cure."""

    def __init__(self, uptime: Callable[[], float]) -> None:
        self._uptime = uptime
        self._last: tuple[float, ...] = ()
        self._changed_at = 0.0

    def check(self, reading: tuple[float, ...], limit_s: float) -> None:
        if reading != self._last:
            self._last, self._changed_at = reading, self._uptime()
        elif self._uptime() - self._changed_at >= limit_s:
            raise SensorFaultError("it is stuck on one reading; cut its power, or replace it")
