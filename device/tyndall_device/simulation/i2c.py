"""An I²C bus that carries Sensirion's words: two bytes and a CRC each."""

import errno
from collections.abc import Callable, Mapping
from typing import Protocol


def _crc_of_byte(crc: int) -> int:
    for _ in range(8):
        crc = (crc << 1 ^ 0x131) if crc & 0x80 else crc << 1
    return crc


# Worked out apart from the drivers' own CRC, so that each checks the other.
_CRC_TABLE = [_crc_of_byte(byte) for byte in range(256)]


def words(data: bytes, damaged: bool = False) -> bytes:
    """`data` with a CRC after every second byte."""
    wire = bytearray()
    for high, low in zip(data[::2], data[1::2], strict=True):
        wire += bytes([high, low, _CRC_TABLE[_CRC_TABLE[0xFF ^ high] ^ low]])
    if damaged and wire:
        wire[1] ^= 0xFD
    return bytes(wire)


class NackError(Exception):
    """The device did not acknowledge."""


def command_of(written: bytes) -> tuple[int | None, bytes]:
    """A command of two bytes, and its arguments. Half a command is acknowledged, and is None."""
    arguments = bytes(byte for at, byte in enumerate(written[2:]) if at % 3 != 2)
    if words(arguments) != written[2:]:
        raise NackError
    return int.from_bytes(written[:2]) if len(written) > 1 else None, arguments


class Device(Protocol):
    def write(self, written: bytes) -> None: ...

    def read(self) -> bytes: ...


class SimulatedBus:
    """Behaves as Sensirion's transceiver does on Linux."""

    API_VERSION = 1
    channel_count = None

    def __init__(self, devices: Mapping[int, Device], sleep: Callable[[float], None]) -> None:
        self._devices, self._sleep = devices, sleep

    def transceive(
        self,
        slave_address: int,
        tx_data: bytes | None,
        rx_length: int | None,
        read_delay: float,
        timeout: float,
    ) -> tuple[int, OSError | None, bytes]:
        try:
            if slave_address not in self._devices:
                raise NackError
            device = self._devices[slave_address]
            if tx_data:
                device.write(bytes(tx_data))
            if read_delay:
                self._sleep(read_delay)
            # Past the end of a reply, the bus floats high.
            return (
                0,
                None,
                device.read()[:rx_length].ljust(rx_length, b"\xff") if rx_length else b"",
            )
        except NackError:
            return 4, OSError(errno.EIO, "Remote I/O error"), b""

    def close(self) -> None:
        """There is nothing to release."""
