"""The system clock, which a simulation can replace, and reading and writing times."""

import ctypes
import sys
import time
import uuid
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, Protocol

from tyndall_shared.hours import DAY_S, HOUR_S

# Linux reports this error bound, or more, while nothing disciplines the clock [µs].
_UNSYNCHRONISED_ERROR_US = 16_000_000
_SINCE_BOOT = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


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
        return time.clock_gettime(_SINCE_BOOT)

    def wall(self) -> float:
        return time.time()

    def synchronised(self) -> bool:
        """Ask the kernel, as `timedatectl` does, so that any NTP client will do."""
        if self._trusted or sys.platform != "linux":
            return self._trusted
        timex = (ctypes.c_long * 64)()  # struct timex: modes, offset, freq, maxerror, ...
        return bool(self._libc.adjtimex(timex) >= 0 and timex[3] < _UNSYNCHRONISED_ERROR_US)


def hour_start(time_s: float, phase_s: int = 0) -> int:
    """The start of the hour that holds `time_s`, where hours begin `phase_s` after UTC's."""
    return int((time_s - phase_s) // HOUR_S) * HOUR_S + phase_s


def parse_time(text: str) -> int:
    """Unix seconds of an ISO 8601 date or time, which is in UTC unless it says otherwise."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a time like 2024-01-31T13:00:00Z") from None
    if not 1971 <= moment.year < 2200:
        raise ValueError(f"{text} is not between 1971 and 2200")
    return int((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp())


class Period(NamedTuple):
    """From `start_s` up to but not including `end_s`, in Unix seconds. By default, all time."""

    start_s: int = 0
    end_s: int = 2**62

    @classmethod
    def between(cls, start: str | None, end: str | None) -> "Period":
        """Either may be None, for no limit. An `end` that is only a date includes that day."""
        period = cls()
        if start is not None:
            period = period._replace(start_s=parse_time(start))
        if end is not None:
            whole_day = len(end) <= len("2024-01-31")
            period = period._replace(end_s=parse_time(end) + (DAY_S if whole_day else 0))
        if period.start_s > period.end_s:
            raise ValueError(f"the period from {start} to {end} ends before it begins")
        return period
