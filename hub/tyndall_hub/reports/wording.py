"""Numbers and lists as a report writes them."""

import math
from collections.abc import Iterable
from datetime import date, datetime

from tyndall_shared.text import counted

UNKNOWN = "–"


def number(value: float | None, decimals: int = 1, sign: str = "") -> str:
    if value is None or math.isnan(value):
        return UNKNOWN
    return f"{value:{sign if round(value, decimals) else ''}z,.{decimals}f}".replace("-", "−")


def percent(share: float) -> str:
    return "under 1\xa0%" if 0 < share < 0.01 else f"{100 * share:.0f}\xa0%"


def completeness(share: float) -> str:
    """Rounded down, so that 100 % means all and 75 % means enough."""
    return percent(share if share < 0.01 else int(100 * share + 1e-9) / 100)


def relative(ratio: float) -> str:
    """Such as "+12 %", or "3.4 ×" for a large one."""
    if math.isnan(ratio):
        return UNKNOWN
    return f"{ratio:.1f}\xa0×" if ratio >= 2 else f"{number(100 * (ratio - 1), 0, '+')}\xa0%"


def listing(items: Iterable[str], most: int = 5) -> str:
    named = list(items)
    if len(named) > most + 1:
        named = [*named[:most], f"{len(named) - most} others"]
    return " and ".join(filter(None, (", ".join(named[:-1]), *named[-1:])))


def day(when: date) -> str:
    return f"{when.day}\xa0{when:%B}"


def short_date(when: date) -> str:
    return f"{when.day}\xa0{when:%b}\xa0{when.year}"


def moment(when: datetime) -> str:
    return f"{short_date(when)} {when:%H:%M}"


FILTERS = {
    each.__name__: each
    for each in (number, percent, completeness, relative, counted, listing, day, short_date, moment)
}
