"""One recovery policy for every sensor and every kind of failure."""

from collections.abc import Callable
from contextlib import suppress
from typing import Literal, Protocol

from tyndall_device.faults import FaultState
from tyndall_device.sensors.diagnosis import BadSampleError, SensorFaultError, diagnose
from tyndall_shared.backoff import Backoff

# Channel → value, for the channels that were measured.
Sample = dict[str, float]

# Polls in a row without a sample before a sensor counts as lost. Fan cleaning takes ten.
MAX_MISSES = 15
# A longer pause may have been the sensor's own cleaning, after which it must settle again.
MAX_MISSES_WITHOUT_SETTLING = 7
FIRST_RETRY_S, MAX_RETRY_S = 2.0, 60.0


class Sensor(Protocol):
    name: str
    path: str
    uart: bool
    firmware: str | None
    serial_number: str | None

    @property
    def warning(self) -> str | None:
        """What is amiss while its samples still count."""

    def start(self) -> float:
        """Begin measuring, whatever mode it is in. Returns the seconds it needs to settle."""

    def read(self) -> Sample | None:
        """The next sample, None if there is no new one, or empty if it is not to be believed."""

    def reset(self) -> None: ...

    def close(self) -> None: ...


class Supervisor:
    """Drops bad reads, restarts a sensor that stops delivering, and never raises."""

    def __init__(self, sensor: Sensor, uptime: Callable[[], float]) -> None:
        self.sensor = sensor
        self.fault = FaultState(sensor.name, uptime)
        self.warning = FaultState(sensor.name, uptime)
        self.bad_reads = 0
        self._uptime = uptime
        self._started = self._delivering = False
        self._misses = 0
        self._settling_s = self._settled_at = 0.0
        self._retry = Backoff(FIRST_RETRY_S, MAX_RETRY_S, uptime)

    @property
    def status(self) -> Literal["starting", "ok", "fault"]:
        if self.fault.problem:
            return "fault"
        return "ok" if self._delivering else "starting"

    def poll(self) -> Sample:
        # The drivers raise OSError, struct.error, termios.error, TypeError and more.
        try:
            if self._started:
                return self._read()
            if self._retry.ready:
                self._settling_s = self.sensor.start()
                self.settle(self._settling_s)
                self._started, self._misses = True, 0
        except Exception as error:  # noqa: BLE001
            self.bad_reads += 1
            self._misses += 1
            if (
                not self._started
                or isinstance(error, SensorFaultError)
                or self._misses >= MAX_MISSES
            ):
                self._fail(error)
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
            if self._misses >= MAX_MISSES:
                self._fail(BadSampleError("it answers but measures nothing; check its supply"))
            return {}
        if self._misses > MAX_MISSES_WITHOUT_SETTLING:
            self.settle(self._settling_s)
        self._misses = 0
        if not sample or self._uptime() < self._settled_at:
            return {}
        self._delivering = True
        self._retry.reset()
        self.fault.recover()
        self.warning.set(self.sensor.warning)
        return sample

    def _fail(self, error: Exception) -> None:
        self.fault.fail(diagnose(error, self.sensor.path, self.sensor.uart))
        with suppress(Exception):
            self.sensor.reset()  # It reboots during the wait for the retry.
        self.close()
        self._retry.fail()
