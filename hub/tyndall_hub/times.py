"""Time zones as users name them, and which times are believed."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from tyndall_shared.errors import TyndallError
from tyndall_shared.hours import HOUR_S

CalendarUnit = Literal["day", "month", "year"]

# No hour from outside these years is believed: 1990 to 2099.
PLAUSIBLE_TIMES_S = range(631_152_000, 4_102_444_800)
# Nor is a real hour that starts further ahead of the hub's clock than this.
MAX_AHEAD_S = 24 * HOUR_S


def zone(name: str) -> tzinfo:
    """A zone such as `Europe/Rome`, or a fixed one such as `UTC+5:30`."""
    if fixed := re.fullmatch(r"UTC(?:([+-])(0?\d|1[0-4])(?::([0-5]\d))?)?", name, re.IGNORECASE):
        offset = timedelta(hours=int(fixed[2] or 0), minutes=int(fixed[3] or 0))
        return timezone(-offset if fixed[1] == "-" else offset)
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise TyndallError(f"{name!r} is not a time zone such as Europe/Rome or UTC+1") from None


def standard_offset_s(name: str) -> int:
    """How far that zone is ahead of UTC this year, without daylight saving."""
    year = datetime.now(UTC).year
    offsets = (datetime(year, month, 1, tzinfo=zone(name)).utcoffset() for month in (1, 7))
    return int(min(offset or timedelta() for offset in offsets).total_seconds())
