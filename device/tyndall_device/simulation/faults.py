"""What can be made to go wrong. Add one to a chip's `faults`, and remove it to mend the chip."""

from enum import Enum, auto
from random import Random


class Fault(Enum):
    # Any sensor
    UNPLUGGED = auto()
    NOISY = auto()  # One reply in fifty is corrupt.
    CORRUPT = auto()  # Every reply is.
    STUCK = auto()
    ABSURD = auto()
    NO_SERIAL_NUMBER = auto()

    # Particle sensors, as far as each can show them
    NOT_A_NUMBER = auto()
    ZEROS = auto()
    NEVER_READY = auto()
    FAN_STOPPED = auto()
    FAN_SPEED = auto()
    LASER = auto()
    RESERVED_BITS = auto()
    BAD_VERSION = auto()
    CLIMATE_FAILED = auto()  # The humidity sensor inside a SEN5x or SEN66.

    # On a serial port
    INTERNAL_ERROR = auto()  # Error 0x28 in each of an SPS30's replies.
    LOGIN_CONSOLE = auto()  # Another program talks on the port and takes bytes from it.
    FRAGMENTED = auto()  # Replies come in pieces.


def garbles(faults: set[Fault], random: Random) -> bool:
    """Whether the next reply is damaged on its way."""
    return Fault.CORRUPT in faults or (Fault.NOISY in faults and random.random() < 0.02)
