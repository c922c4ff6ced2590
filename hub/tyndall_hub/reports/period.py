"""A report's days, and the calendar around them."""

from datetime import date, timedelta
from typing import NamedTuple, Self

import sqlalchemy as sa

from tyndall_hub import summaries
from tyndall_hub.config import Frequency
from tyndall_hub.store import rollups
from tyndall_shared.hours import DAY_S

ONE_DAY = timedelta(1)
_MONTHS = {"month": 1, "quarter": 3, "year": 12}


class Days(NamedTuple):
    """Both ends are included."""

    first: date
    last: date

    @classmethod
    def around(cls, day: date, unit: Frequency) -> Self:
        """The week from Monday, or the month, quarter or year, that has that day."""
        if unit == "week":
            monday = day - timedelta(day.weekday())
            return cls(monday, monday + timedelta(6))
        first = _months_on(day, -((day.month - 1) % _MONTHS[unit]))
        return cls(first, _months_on(first, _MONTHS[unit]) - ONE_DAY)

    @property
    def length(self) -> int:
        return (self.last - self.first).days + 1

    @property
    def before(self) -> "Days":
        """As many whole months if these are such, and else as many days."""
        if months := self._whole_months:
            return Days(_months_on(self.first, -months), self.first - ONE_DAY)
        return Days(self.first - timedelta(self.length), self.first - ONE_DAY)

    @property
    def year_before(self) -> "Days":
        if self._whole_months:
            return Days(_months_on(self.first, -12), _months_on(self.last, -11) - ONE_DAY)
        return Days(self.first - timedelta(364), self.last - timedelta(364))

    @property
    def label(self) -> str:
        """For a folder's name, such as 2026-Q1."""
        for unit in ("month", "quarter", "year"):
            if self == self.around(self.first, unit):
                return summaries.label(unit, *self)
        return f"{self.first}_{self.last}"

    @property
    def title(self) -> str:
        """Such as "March 2026", "January to March 2026" or "8 to 18 September 2020"."""
        first, last = self
        if self == self.around(first, "year"):
            return str(first.year)
        start, end = ([str(day.day), f"{day:%B}", str(day.year)] for day in self)
        if self._whole_months:
            start, end = start[1:], end[1:]
        alike = (first.year == last.year) * (1 + (first.month == last.month) + (first == last))
        start = start[: max(len(start) - alike, 0)]
        return f"{' '.join(start)} to {' '.join(end)}" if start else " ".join(end)

    @property
    def _whole_months(self) -> int:
        after = self.last + ONE_DAY
        months = 12 * (after.year - self.first.year) + after.month - self.first.month
        return months if self.first.day == after.day == 1 else 0


def local_day(db: sa.Connection, time_s: int) -> date:
    return rollups.EPOCH + timedelta((time_s + rollups.utc_offset_s(db)) // DAY_S)


def _months_on(day: date, months: int) -> date:
    """The first day of the month that lies so many on from that day's."""
    year, month = divmod(12 * day.year + day.month - 1 + months, 12)
    return date(year, month + 1, 1)
