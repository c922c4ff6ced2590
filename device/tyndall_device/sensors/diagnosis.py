"""From a driver's exception to a line that tells the owner what to do."""

import errno
import os

from sensirion_i2c_driver.errors import I2cChecksumError
from sensirion_shdlc_driver.errors import ShdlcDeviceError, ShdlcResponseError

from tyndall_device.sensors.buses import GarbledReplyError


class BadSampleError(Exception):
    """The sensor answered, but with nothing that can be believed. The message has the remedy."""


class SensorFaultError(BadSampleError):
    """As above, and asking again will not help."""


IMPOSSIBLE = "it reports impossible values; if this lasts, replace it"
NO_ANSWER = "no answer on"


def diagnose(error: Exception, path: str, uart: bool) -> str:
    if isinstance(error, BadSampleError):
        return str(error)
    if isinstance(error, ShdlcDeviceError):
        return f"it answers with error {error.error_code:#04x}; cut its power for ten seconds"
    if isinstance(error, I2cChecksumError):
        return f"replies on {path} are corrupt; keep I²C wires under 10 cm"
    code = getattr(error, "errno", None)
    if code == errno.ENOENT:
        interface = "the serial port" if uart else "I²C"
        return f"{path} does not exist; enable {interface} with raspi-config, and reboot"
    if code in (errno.EACCES, errno.EPERM):
        return f"no permission for {path}; add the user to the {'dialout' if uart else 'i2c'} group"
    if code in (errno.EBUSY, errno.EAGAIN) or isinstance(
        error, GarbledReplyError | ShdlcResponseError
    ):
        return f"something else uses {path}; turn off the serial login console and other readers"
    if not uart:
        return f"{NO_ANSWER} {path}; check its power, SDA and SCL"
    if os.path.realpath(path).endswith("ttyAMA10"):
        return f"{path} is a Pi 5's debug connector; use /dev/ttyAMA0, with dtparam=uart0=on"
    remedy = "check the plug and 5 V, that TX goes to RX, and that an SPS30's SEL is open"
    return f"{NO_ANSWER} {path}; {remedy}"
