"""One recovery policy for every sensor and every kind of failure."""

from collections.abc import Callable
from contextlib import suppress
from typing import Literal, Protocol

from tyndall_device.condition import Condition
from tyndall_device.sensors.diagnosis import BadSampleError, SensorFaultError, diagnose

# Channel → value, for the channels that were measured.
Sample = dict[str, float]

# Polls in a row without a sample before a sensor counts as lost. Fan cleaning takes ten.
PATIENCE = 15
FIRST_RETRY_S = 2.0
LAST_RETRY_S = 60.0


class Sensor(Protocol):
    name: str
    path: str
    uart: bool
    firmware: str | None
    serial_number: str | None
    warning: str | None

    def start(self) -> float:
        """Begin measuring, whatever mode it is in. Returns the seconds it needs to settle."""

    def read(self) -> Sample | None:
        """The next sample, or None if there is no new one."""

    def reset(self) -> None: ...

    def close(self) -> None: ...


class Supervisor:
    """Drops bad reads, restarts a sensor that stops delivering, and never raises."""

    def __init__(self, sensor: Sensor, uptime: Callable[[], float]) -> None:
        self.sensor = sensor
        self.condition = Condition(sensor.name, uptime)
        self.caution = Condition(sensor.name, uptime)
        self.bad_reads = 0
        self._uptime = uptime
        self._started = self._delivering = False
        self._misses = 0
        self._retry_at = self._settled_at = 0.0
        self._retry_s = FIRST_RETRY_S

    @property
    def status(self) -> Literal["starting", "ok", "fault"]:
        if self.condition.problem:
            return "fault"
        return "ok" if self._delivering else "starting"

    def poll(self) -> Sample:
        # The drivers raise OSError, struct.error, termios.error, TypeError and more.
        try:
            if self._started:
                return self._read()
            if self._uptime() >= self._retry_at:
                self.settle(self.sensor.start())
                self._started, self._misses = True, 0
        except Exception as error:  # noqa: BLE001
            self.bad_reads += 1
            self._misses += 1
            if not self._started or isinstance(error, SensorFaultError) or self._misses >= PATIENCE:
                self._lose(error)
        return {}

    def settle(self, seconds: float) -> None:
        """Discard the samples of the next `seconds`."""
        self._settled_at = self._uptime() + seconds

    def close(self) -> None:
        with suppress(Exception):
            self.sensor.close()
        self._started = self._delivering = False

    def _read(self) -> Sample:
        sample = self.sensor.read()
        if sample is None:
            self._misses += 1
            if self._misses >= PATIENCE:
                self._lose(BadSampleError("it answers but measures nothing; check its supply"))
            return {}
        self._misses = 0
        if self._uptime() < self._settled_at:
            return {}
        self._delivering, self._retry_s = True, FIRST_RETRY_S
        self.condition.recover()
        if self.sensor.warning:
            self.caution.fail(self.sensor.warning)
        else:
            self.caution.recover()
        return sample

    def _lose(self, error: Exception) -> None:
        self.condition.fail(diagnose(error, self.sensor.path, self.sensor.uart))
        with suppress(Exception):
            self.sensor.reset()  # It reboots during the wait for the retry.
        self.close()
        self._retry_at = self._uptime() + self._retry_s
        self._retry_s = min(2 * self._retry_s, LAST_RETRY_S)
