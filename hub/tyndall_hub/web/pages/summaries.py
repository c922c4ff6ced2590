"""Summaries: every node in one period, or one node over several."""

import datetime
from dataclasses import dataclass
from operator import attrgetter

import pandas as pd
from fastapi import Request, Response

from tyndall_hub.store import nodes, rollups
from tyndall_hub.summaries import ANNUAL_LIMITS, FREQUENCIES
from tyndall_hub.times import CalendarUnit
from tyndall_hub.web.dependencies import DashboardDep, IndexDep
from tyndall_hub.web.listing import SortColumn, TableQueryDep, by_name, listing
from tyndall_hub.web.parameters import Day
from tyndall_hub.web.rendering import render
from tyndall_hub.web.views.base import find_node, real_if_any
from tyndall_hub.web.views.summaries import Summary, local_date, summaries

ONE_DAY = datetime.timedelta(1)
DATE_FORMATS = {"day": "%a %d %B %Y", "month": "%B %Y", "year": "%Y"}
# For one node, the page shows the days of a month, the months of a year, or all years.
LONGER: dict[CalendarUnit, CalendarUnit | None] = {"day": "month", "month": "year", "year": None}

_NUMBERS = ("mean", "completeness", "highest_day", "highest_hour", *rollups.DAILY_LIMITS)
COLUMNS: dict[str, SortColumn[Summary]] = {
    **{name: SortColumn(attrgetter(name)) for name in _NUMBERS},
    "name": SortColumn(by_name, descending=False),
}
BY_DATE: dict[str, SortColumn[Summary]] = {"date": SortColumn(attrgetter("date")), **COLUMNS}


@dataclass(frozen=True)
class Window:
    """The days that the table covers, with a day before and after them if the record has one."""

    title: str
    day: datetime.date
    first: datetime.date
    last: datetime.date
    earlier: datetime.date | None = None
    later: datetime.date | None = None


def page(
    request: Request,
    dashboard: DashboardDep,
    index: IndexDep,
    query: TableQueryDep,
    period: CalendarUnit = "month",
    date: Day = None,
    node: str | None = None,
) -> Response:
    now_s = dashboard.clock()
    with dashboard.store.read() as db:
        chosen = nodes.every(db) if node is None else [find_node(db, node)]
        ends_s = [end for each in chosen for end in (each.first_hour_s, each.last_hour_s) if end]
        oldest, newest = (local_date(db, end(ends_s or [int(now_s)])) for end in (min, max))
        # The newest day is rarely complete, so the page opens on the one before.
        day = date or max(newest - ONE_DAY, oldest)
        window = _window(period if node is None else LONGER[period], day, oldest, newest)
        rows = summaries(db, chosen, period, window.first, window.last, now_s)
        offset = datetime.timedelta(seconds=rollups.utc_offset_s(db))
    if node is None:
        counted = real_if_any(rows)
        over = {
            name: sum(bool(getattr(row, name)) for row in counted) for name in rollups.DAILY_LIMITS
        }
    else:
        counted = rows
        over = {name: sum(getattr(row, name) for row in rows) for name in rollups.DAILY_LIMITS}
    return render(
        request,
        "summaries.html",
        index=index,
        node=None if node is None else chosen[0],
        period=period,
        window=window,
        total=len(counted),
        over=over,
        table=listing(rows, COLUMNS if node is None else BY_DATE, query, attrgetter("node")),
        date_format=DATE_FORMATS[period],
        annual=ANNUAL_LIMITS,
        standard_time=datetime.timezone(offset),
    )


def _window(
    period: CalendarUnit | None, day: datetime.date, oldest: datetime.date, newest: datetime.date
) -> Window:
    if period is None:
        return Window("All years", day, oldest, newest)
    around = pd.Period(day, FREQUENCIES[period])
    first, last = around.start_time.date(), around.end_time.date()
    return Window(
        day.strftime(DATE_FORMATS[period]),
        day,
        first,
        last,
        first - ONE_DAY if oldest < first else None,
        last + ONE_DAY if last < newest else None,
    )
