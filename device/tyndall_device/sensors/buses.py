"""The seam between the drivers and the wires."""

import time
from collections.abc import Callable
from typing import NamedTuple, Protocol

import serial
from sensirion_i2c_driver import CrcCalculator, LinuxI2cTransceiver
from sensirion_shdlc_driver.errors import ShdlcTimeoutError
from sensirion_shdlc_driver.serial_frame_builder import (
    ShdlcSerialMisoFrameBuilder,
    ShdlcSerialMosiFrameBuilder,
)

CRC = CrcCalculator(8, 0x31, 0xFF, 0)

# Allowed on top of a command's own response time, for USB adapters and a busy host.
REPLY_MARGIN_S = 0.15


class I2cBus(Protocol):
    """Sensirion's transceiver interface, version 1."""

    def transceive(
        self,
        slave_address: int,
        tx_data: bytes | None,
        rx_length: int | None,
        read_delay: float,
        timeout: float,
    ) -> tuple[int, OSError | None, bytes]: ...

    def close(self) -> None: ...


class SerialPort:
    """Carries Sensirion's SHDLC frames over pyserial.

    It stands in for their own port, which takes no lock, can block for ever on a write, and
    times replies by the wall clock, so that a step back hangs it for the length of the step.
    """

    def __init__(self, path: str) -> None:
        self.description = path
        self._serial = serial.Serial(path, 115_200, timeout=0.05, write_timeout=1, exclusive=True)

    def transceive(
        self, slave_address: int, command_id: int, data: bytes, response_timeout: float
    ) -> tuple[int, int, int, bytes]:
        self._serial.reset_input_buffer()
        self.write(ShdlcSerialMosiFrameBuilder(slave_address, command_id, data).to_bytes())
        deadline = time.monotonic() + response_timeout + REPLY_MARGIN_S
        reply = ShdlcSerialMisoFrameBuilder()
        while not reply.add_data(self._serial.read(self._serial.in_waiting or 1)):
            if time.monotonic() > deadline and not self._serial.in_waiting:
                if reply.data:
                    raise GarbledReplyError
                raise ShdlcTimeoutError
        frame: tuple[int, int, int, bytes] = reply.interpret_data()
        return frame

    def write(self, data: bytes) -> None:
        self._serial.write(data)

    def close(self) -> None:
        self._serial.close()


class GarbledReplyError(Exception):
    """Bytes came, but no frame."""


class Buses(NamedTuple):
    """How to open a device by its path. The defaults reach real hardware."""

    serial: Callable[[str], SerialPort] = SerialPort
    i2c: Callable[[str], I2cBus] = LinuxI2cTransceiver
