"""The machine's idea of time, behind a seam that a simulation can take over."""

import ctypes
import sys
import time
import uuid
from pathlib import Path
from typing import Protocol

from tyndall_shared.hours import TIME_FORMAT

MINUTE_S = 60
DAY_S = 86_400

# Linux reports this error bound, or more, while nothing disciplines the clock [µs].
_UNSYNCHRONISED_ERROR_US = 16_000_000


class Clock(Protocol):
    boot_id: str

    def uptime(self) -> float:
        """Seconds since boot. Never steps."""

    def wall(self) -> float:
        """Unix seconds, as far as the machine knows. May step either way."""

    def synchronised(self) -> bool:
        """Whether a time source vouches for `wall` at present."""


class SystemClock:
    """`trusted` takes the wall clock's word, as for a board with a battery-backed clock."""

    def __init__(self, trusted: bool = False) -> None:
        self._trusted = trusted
        self._libc = ctypes.CDLL(None)
        try:
            self.boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        except OSError:
            self.boot_id = str(uuid.uuid4())

    def uptime(self) -> float:
        return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))

    def wall(self) -> float:
        return time.time()

    def synchronised(self) -> bool:
        """Ask the kernel, as `timedatectl` does, so that any NTP client will do."""
        if self._trusted or sys.platform != "linux":
            return self._trusted
        timex = (ctypes.c_long * 64)()  # struct timex: modes, offset, freq, maxerror, ...
        return bool(self._libc.adjtimex(timex) >= 0 and timex[3] < _UNSYNCHRONISED_ERROR_US)


def stamp(unix_s: float) -> str:
    """ISO 8601 in UTC."""
    return time.strftime(TIME_FORMAT, time.gmtime(unix_s))
