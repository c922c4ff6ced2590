"""Summaries: every site in one period, or a few sites over several."""

import datetime
from dataclasses import dataclass
from operator import attrgetter

import pandas as pd
from fastapi import Request, Response

from tyndall_hub.store import hours, rollups
from tyndall_hub.summaries import ANNUAL_LIMITS, FREQUENCIES, Unit
from tyndall_hub.web.listing import SortColumn, TableQueryDep, by_name, listing
from tyndall_hub.web.parameters import FIRST_DAY, Day, Subjects
from tyndall_hub.web.rendering import render
from tyndall_hub.web.views.base import real_if_any
from tyndall_hub.web.views.summaries import Summary, every_site, summaries
from tyndall_hub.web.visits import VisitDep

ONE_DAY = datetime.timedelta(1)
# For chosen sites, the page shows the days of a month, the months of a year, or all of the rest.
LONGER: dict[Unit, Unit] = {"day": "month", "month": "year"}

_NUMBERS = ("mean", "completeness", "highest_day", "highest_hour", *rollups.DAILY_LIMITS)
COLUMNS: dict[str, SortColumn[Summary]] = {
    **{name: SortColumn(attrgetter(name)) for name in _NUMBERS},
    "name": SortColumn(by_name, descending=False),
}
BY_DATE: dict[str, SortColumn[Summary]] = {"date": SortColumn(attrgetter("date")), **COLUMNS}


@dataclass(frozen=True)
class Window:
    """The days that the table covers, with a day before and after them if the record has one.

    `unit` is None for the whole record.
    """

    unit: Unit | None
    first: datetime.date
    last: datetime.date
    earlier: datetime.date | None = None
    later: datetime.date | None = None


def page(
    request: Request,
    visit: VisitDep,
    query: TableQueryDep,
    subjects: Subjects,
    period: Unit = "month",
    date: Day = None,
    first: Day = None,
    last: Day = None,
) -> Response:
    with visit.reading() as record:
        chosen, now_s = subjects.of(record), visit.now_s
        span_s = (record.span_s(chosen) if chosen else hours.span(record.db)) or (now_s, now_s + 1)
        oldest, newest = record.local_date(span_s[0]), record.local_date(span_s[1] - 1)
        # The newest day is rarely complete, so the page opens on the one before.
        day = date or max(newest - ONE_DAY, oldest)
        if period == "period":
            last = last or day
            window = Window(period, first or max(last - 29 * ONE_DAY, FIRST_DAY), last)
        else:
            window = _window(LONGER.get(period) if chosen else period, day, oldest, newest)
        rows = summaries(record, chosen or every_site(record), period, window.first, window.last)
        standard_time = record.standard_time
    measured = [row for row in (rows if chosen else real_if_any(rows)) if row.hours]
    over = {name: [getattr(row, name) for row in measured] for name in rollups.DAILY_LIMITS}
    return render(
        request,
        visit,
        "summaries.html",
        chosen=chosen,
        period=period,
        day=day,
        window=window,
        measured=len(measured),
        over={name: sum(days if chosen else map(bool, days)) for name, days in over.items()},
        table=listing(rows, BY_DATE if chosen else COLUMNS, query, attrgetter("node")),
        annual=ANNUAL_LIMITS,
        standard_time=standard_time,
    )


def _window(
    unit: Unit | None, day: datetime.date, oldest: datetime.date, newest: datetime.date
) -> Window:
    if unit is None:
        return Window(unit, oldest, newest)
    around = pd.Period(day, FREQUENCIES[unit])
    first, last = around.start_time.date(), around.end_time.date()
    earlier = first - ONE_DAY if oldest < first else None
    return Window(unit, first, last, earlier, last + ONE_DAY if last < newest else None)
