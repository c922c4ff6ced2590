"""One site's page, and the small one that others can embed."""

from dataclasses import replace
from datetime import date, datetime
from typing import Annotated, NamedTuple

from fastapi import Query, Request, Response

from tyndall_hub.web.chart_period import PeriodQueryDep
from tyndall_hub.web.parameters import FIRST_DAY, LAST_DAY
from tyndall_hub.web.rendering import render
from tyndall_hub.web.views import history
from tyndall_hub.web.views.base import unix_s
from tyndall_hub.web.views.current import advisories_in_force, site_reading
from tyndall_hub.web.views.forecast import forecast
from tyndall_hub.web.views.record import Record, Subject
from tyndall_hub.web.visits import VisitDep
from tyndall_shared.hours import DAY_S

FLAG_DAYS = 30

Id = Annotated[str, Query(alias="id")]
Year = Annotated[int | None, Query(ge=FIRST_DAY.year, le=LAST_DAY.year)]


class Download(NamedTuple):
    year: int
    start: datetime
    end: datetime


def page(
    request: Request, visit: VisitDep, query: PeriodQueryDep, site_id: Id, year: Year = None
) -> Response:
    with visit.reading() as record:
        site = record.site(site_id)
        subject, days = Subject.of(site), None
        if span_s := record.span_s([subject]):
            days = record.local_date(span_s[0]), record.local_date(span_s[1] - 1)
        last = days[1] if days else record.local_date(visit.now_s)
        shown = (date(year, 1, 1), date(year, 12, 31)) if year else (_twelve_months_to(last), last)
        period, stays = query.of(record, [subject]), record.stays(subject)
        here = [node for node in record.nodes_ever_at(site.key) if node.site.key == site.key]
        measuring = [*here, *(stay.node for stay in stays)]
        restricted = [not visit.operator and stay.node.restricted for stay in stays]
        return render(
            request,
            visit,
            "site.html",
            subject=subject,
            site=site_reading(record, site),
            advisories=[each for each in advisories_in_force(record) if each.site == site.id],
            period=period,
            history=history.history(
                record, [subject], unix_s(period.start), unix_s(period.end), period.step
            ),
            forecast=forecast(record, site.key),
            pattern=history.pattern(record, subject),
            year=year,
            months=history.months(record, subject, *shown),
            flags=history.flag_counts(record, subject, visit.now_s - FLAG_DAYS * DAY_S),
            days=days,
            downloads=downloads(record, subject),
            some_restricted=any(restricted),
            all_restricted=bool(stays) and all(restricted),
            providers=sorted({(n.credit, n.licence or "") for n in measuring if n.credit}),
            nodes_here=here if visit.operator else [],
            stays=stays if visit.operator else [],
            standard_time=record.standard_time,
        )


def embed(request: Request, visit: VisitDep, site_id: Id) -> Response:
    """Always as a visitor sees it, so that the operator's preview is true."""
    visit = replace(visit, operator=False)
    with visit.reading() as record:
        site = site_reading(record, record.site(site_id))
        advised = [each for each in advisories_in_force(record) if each.site == site.id]
    return render(request, visit, "embed.html", site=site, advisories=advised)


def downloads(record: Record, subject: Subject) -> list[Download]:
    """Each year of its record, the newest first."""
    if not (span_s := record.span_s([subject])):
        return []
    first, last = (record.local_date(time_s).year for time_s in (span_s[0], span_s[1] - 1))
    return [
        Download(year, *(datetime(y, 1, 1, tzinfo=record.standard_time) for y in (year, year + 1)))
        for year in range(last, first - 1, -1)
    ]


def _twelve_months_to(last: date) -> date:
    return date(last.year - 1 + last.month // 12, last.month % 12 + 1, 1)
