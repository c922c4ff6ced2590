"""The SPS30's two interfaces, brought to one shape."""

import struct
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import sensirion_i2c_sps30.commands
import sensirion_i2c_sps30.device
import sensirion_uart_sps30.commands
import sensirion_uart_sps30.device
from sensirion_driver_adapters.i2c_adapter.i2c_channel import I2cChannel
from sensirion_driver_adapters.shdlc_adapter.shdlc_channel import ShdlcChannel
from sensirion_i2c_driver import I2cConnection
from sensirion_shdlc_driver import ShdlcConnection

from tyndall_device.sensors.buses import CRC, I2cBus, SerialPort, ShdlcPort

I2C_ADDRESS, BAUD = 0x69, 115_200


class Frame(NamedTuple):
    values: tuple[float, ...]
    # The sensor's own verdict, which only a UART reply carries.
    faulty: bool | None


class Interface(ABC):
    """`device` is Sensirion's driver, for the calls that both interfaces spell alike."""

    device: Any
    float_format: object

    @abstractmethod
    def wake(self) -> None: ...

    @abstractmethod
    def read(self) -> Frame | None:
        """The next sample, or None if there is no new one."""

    @abstractmethod
    def firmware(self) -> tuple[int, int]: ...

    @abstractmethod
    def status(self) -> int: ...


class UartInterface(Interface):
    float_format = sensirion_uart_sps30.commands.OutputFormat.OUTPUT_FORMAT_FLOAT

    def __init__(self, port: SerialPort) -> None:
        self._port, frames = port, ShdlcPort(port)
        self.device = sensirion_uart_sps30.device.Sps30Device(ShdlcChannel(frames))
        self._connection = ShdlcConnection(frames)

    def wake(self) -> None:
        # The driver's own sequence takes longer than the 100 ms that the sensor allows.
        self._port.write(b"\xff")
        self.device.wake_up()

    def read(self) -> Frame | None:
        # One level below the driver, which raises on "nothing new" and hides the error flag.
        payload, faulty = self._connection.transceive(0, 0x03, b"", 0.05)
        return Frame(struct.unpack(">10f", payload), faulty) if payload else None

    def firmware(self) -> tuple[int, int]:
        major, minor, *_ = self.device.read_version()
        return major, minor

    def status(self) -> int:
        return int(self.device.read_device_status_register(False)[0])


class I2cInterface(Interface):
    float_format = sensirion_i2c_sps30.commands.OutputFormat.OUTPUT_FORMAT_FLOAT

    def __init__(self, bus: I2cBus) -> None:
        channel = I2cChannel(I2cConnection(bus), slave_address=I2C_ADDRESS, crc=CRC)
        self.device = sensirion_i2c_sps30.device.Sps30Device(channel)

    def wake(self) -> None:
        self.device.wake_up_sequence()

    def read(self) -> Frame | None:
        # Without the flag, the sensor would hand out its previous sample again.
        if not self.device.read_data_ready_flag():
            return None
        return Frame(self.device.read_measurement_values_float(), None)

    def firmware(self) -> tuple[int, int]:
        major, minor = self.device.read_firmware_version()
        return major, minor

    def status(self) -> int:
        return int(self.device.read_device_status_register())
