"""Sensirion's SPS30 particle sensor, on its UART or on I²C."""

from contextlib import suppress

from sensirion_shdlc_driver.errors import ShdlcDeviceError

from tyndall_device.sensors.diagnosis import SensorFaultError
from tyndall_device.sensors.sensor import CLEANING_S, WARM_UP_S, ParticleSensor, Place, Sample
from tyndall_device.sensors.sps30_interfaces import (
    BAUD,
    Frame,
    I2cInterface,
    Interface,
    UartInterface,
)
from tyndall_device.sensors.stuck import ZeroDetector
from tyndall_shared.channels import PARTICLES

PRODUCT_TYPE = "00080000"
LASER_FAILED = 1 << 5
STATUS_FIRMWARE = (2, 2)
POLLS_PER_STATUS = 30


class Sps30(ParticleSensor):
    name = "Sensirion SPS30"
    # Ten floats never repeat by chance, unless the air holds no particles at all.
    usual_repeat_s, stuck_s = 0.0, 120.0
    _interface: Interface

    def __init__(self, place: Place, zeros: ZeroDetector, uart: bool) -> None:
        super().__init__(place, zeros)
        self.uart = uart
        self._has_status = False
        self._polls = 0

    def connect(self) -> None:
        if self.uart:
            self._interface = UartInterface(self._open_serial(BAUD))
        else:
            self._interface = I2cInterface(self._open_i2c())
        with suppress(Exception):  # One that is awake refuses.
            self._interface.wake()
        # Any sound reply will do, also a refusal, and old firmware does not give them all.
        with suppress(ShdlcDeviceError):
            try:
                self._interface.firmware()
            except Exception:  # noqa: BLE001
                self._interface.read()
        self.firmware, self.serial_number, self._has_status = None, None, False
        self._identify()

    def start(self) -> float:
        with suppress(Exception):  # One that is idle refuses.
            self.stop()
        with suppress(Exception):
            self._turn_off_auto_cleaning()
        self._interface.device.start_measurement(self._interface.float_format)
        return WARM_UP_S

    def read(self) -> Sample | None:
        frame = self._interface.read()
        if frame is None:
            return None
        self._check_for_faults(frame)
        return self._judged(dict(zip(PARTICLES, frame.values, strict=True)), frame.values[:-1])

    def clean_fan(self) -> float:
        self._interface.device.start_fan_cleaning()
        return CLEANING_S + WARM_UP_S

    def reset(self) -> None:
        self._interface.device.device_reset()

    def stop(self) -> None:
        self._interface.device.stop_measurement()

    def _turn_off_auto_cleaning(self) -> None:
        """The node does the cleaning, and so knows which readings to discard."""
        interval_s = None
        with suppress(Exception):
            interval_s = self._interface.device.read_auto_cleaning_interval()
        if interval_s != 0:  # It is kept in flash memory, which every write wears.
            self._interface.device.write_auto_cleaning_interval(0)

    def _identify(self) -> None:
        """Learn what can be learnt. Measuring does not depend on any of these reads."""
        product = PRODUCT_TYPE
        with suppress(Exception):
            product = self._interface.device.read_product_type() or PRODUCT_TYPE
            self.serial_number = self._interface.device.read_serial_number()
        if product != PRODUCT_TYPE:
            raise SensorFaultError(f"the device on {self.path} is a {product!r}, not an SPS30")
        with suppress(Exception):
            version = self._interface.firmware()
            self.firmware, self._has_status = "{}.{}".format(*version), version >= STATUS_FIRMWARE

    def _check_for_faults(self, frame: Frame) -> None:
        self._polls += 1
        routine = self._polls % POLLS_PER_STATUS == 0
        if routine and self.firmware is None:
            self._identify()
        if self._has_status and (routine or frame.faulty is not False):
            self._check_status(self._interface.status(), LASER_FAILED)
        elif frame.faulty:
            raise SensorFaultError("its fan or laser has failed; clear the inlet, or replace it")
