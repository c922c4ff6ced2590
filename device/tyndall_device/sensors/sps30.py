"""The SPS30 particle sensor: starting it from any mode, and judging what it says."""

from collections.abc import Callable
from contextlib import suppress

from tyndall_device.config import Sps30Settings
from tyndall_device.sensors.buses import Buses
from tyndall_device.sensors.diagnosis import BadSampleError, SensorFaultError
from tyndall_device.sensors.sps30_links import Frame, I2cLink, Link, UartLink
from tyndall_device.sensors.stuck import StuckWatch
from tyndall_device.sensors.supervisor import Sample
from tyndall_shared.channels import PARTICLES

PRODUCT_TYPE = "00080000"
WARM_UP_S = 30.0
CLEANING_S = 10.0

# The datasheet's range ends here [µg/m³], but fog and smoke give true readings well above it.
RANGE = 1000.0
# Beyond these only a failed sensor goes.
CEILINGS = dict.fromkeys(PARTICLES, 1e6) | {"pm1": 2e4, "pm25": 2e4, "pm4": 5e4, "pm10": 5e4}

# Ten floats never repeat by chance, unless the air holds no particles at all.
STUCK_S = 120.0
STUCK_AT_ZERO_S = 1800.0

FAN_STOPPED, LASER_FAILED, FAN_SPEED = 1 << 4, 1 << 5, 1 << 21
STATUS_FIRMWARE = (2, 2)
POLLS_PER_STATUS = 30


class Sps30:
    name = "SPS30"

    def __init__(self, settings: Sps30Settings, buses: Buses, uptime: Callable[[], float]) -> None:
        self.uart = settings.interface == "uart"
        self.path = settings.port if self.uart else settings.bus
        self.firmware: str | None = None
        self.serial_number: str | None = None
        self.warning: str | None = None
        self._buses = buses
        self._link: Link | None = None
        self._has_status = False
        self._polls = 0
        self._stuck = StuckWatch(uptime)

    def start(self) -> float:
        link: Link
        if self.uart:
            link = self._link = UartLink(self._buses.serial(self.path))
        else:
            link = self._link = I2cLink(self._buses.i2c(self.path))
        # From sleep or from measuring, to idle. Whichever step does not apply is refused.
        for step in (link.wake, link.device.stop_measurement):
            with suppress(Exception):
                step()
        self.firmware, self.serial_number, self._has_status = None, None, False
        self._identify(link)
        link.device.start_measurement(link.float_format)
        return WARM_UP_S

    def read(self) -> Sample | None:
        assert self._link
        frame = self._link.read()
        if frame is None:
            return None
        self._check_status(self._link, frame)
        sample = dict(zip(PARTICLES, frame.values, strict=True))
        if not all(0 <= value <= CEILINGS[channel] for channel, value in sample.items()):
            raise BadSampleError("it reports impossible values; if this lasts, replace it")
        self._stuck.check(frame.values, STUCK_S if any(frame.values[:-1]) else STUCK_AT_ZERO_S)
        return sample

    def clean_fan(self) -> None:
        assert self._link
        self._link.device.start_fan_cleaning()

    def reset(self) -> None:
        if self._link:
            self._link.device.device_reset()

    def close(self) -> None:
        link, self._link = self._link, None
        if link:
            with suppress(Exception):
                link.device.stop_measurement()
            link.wire.close()

    def _identify(self, link: Link) -> None:
        """Learn what can be learnt. Measuring does not depend on any of these reads."""
        product = PRODUCT_TYPE
        with suppress(Exception):
            product = link.device.read_product_type() or PRODUCT_TYPE
            self.serial_number = link.device.read_serial_number()
        if product != PRODUCT_TYPE:
            raise SensorFaultError(f"the device on {self.path} is a {product!r}, not an SPS30")
        with suppress(Exception):
            version = link.firmware()
            self.firmware, self._has_status = "{}.{}".format(*version), version >= STATUS_FIRMWARE

    def _check_status(self, link: Link, frame: Frame) -> None:
        self._polls += 1
        routine = self._polls % POLLS_PER_STATUS == 0
        if routine and self.firmware is None:
            self._identify(link)
        if self._has_status and (routine or frame.faulty is not False):
            status = link.status()
            if status & FAN_STOPPED:
                raise SensorFaultError("its fan has stopped; clear the inlet, or replace it")
            if status & LASER_FAILED:
                raise SensorFaultError("its laser has failed; replace it")
            slow = status & FAN_SPEED
            self.warning = "its fan runs at the wrong speed; clear the inlet" if slow else None
        elif frame.faulty:
            raise SensorFaultError("its fan or laser has failed; clear the inlet, or replace it")
