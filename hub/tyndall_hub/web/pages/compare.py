"""Several sites on one chart."""

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from tyndall_hub.web.chart_period import PeriodQueryDep
from tyndall_hub.web.listing import by_name
from tyndall_hub.web.parameters import Subjects
from tyndall_hub.web.rendering import render, url
from tyndall_hub.web.views.base import real_if_any, unix_s
from tyndall_hub.web.views.current import site_readings
from tyndall_hub.web.views.history import MAX_COMPARED, history
from tyndall_hub.web.views.record import Record, Subject
from tyndall_hub.web.views.summaries import every_site
from tyndall_hub.web.visits import PREFERENCE_COOKIES, VisitDep


def page(request: Request, visit: VisitDep, query: PeriodQueryDep, subjects: Subjects) -> Response:
    with visit.reading() as record:
        named = subjects.of(record)
        chosen = named or _worst_middle_and_best(record)
        period = query.of(record, chosen)
        if chosen and not (named and period.by_date):
            # The sites and the days go into the address, so that it always shows the same.
            ids = {kind: [e.id for e in chosen if e.kind == kind] for kind in ("site", "node")}
            kept = {name: request.query_params.get(name) for name in ("step", *PREFERENCE_COOKIES)}
            days = {"span": period.span, "first": period.first, "last": period.last}
            return RedirectResponse(url("compare", **ids, **days, **kept))
        start_s, end_s = unix_s(period.start), unix_s(period.end)
        return render(
            request,
            visit,
            "compare.html",
            chosen=chosen,
            others=sorted((each for each in every_site(record) if each not in chosen), key=by_name),
            most=MAX_COMPARED,
            period=period,
            history=history(record, chosen, start_s, end_s, period.step) if chosen else None,
            standard_time=record.standard_time,
        )


def _worst_middle_and_best(record: Record) -> list[Subject]:
    every = real_if_any(site_readings(record))
    ranked = [each for each in every if each.level is not None] or every
    return record.subjects([ranked[place].id for place in (0, len(ranked) // 2, -1) if ranked])
