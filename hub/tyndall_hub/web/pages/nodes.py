"""The operator's list of nodes, and one node's page."""

from operator import attrgetter

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from tyndall_hub import log
from tyndall_hub.store import exclusions
from tyndall_hub.web.chart_period import PeriodQueryDep
from tyndall_hub.web.listing import SortColumn, TableQueryDep, by_name, folded, listing
from tyndall_hub.web.pages.site import FLAG_DAYS, Id, downloads
from tyndall_hub.web.rendering import render
from tyndall_hub.web.views import history, nodes
from tyndall_hub.web.views.alerts import list_alerts
from tyndall_hub.web.views.base import NotFoundError, SignInError, unix_s
from tyndall_hub.web.views.record import Subject
from tyndall_hub.web.visits import VisitDep
from tyndall_shared.hours import DAY_S

COLUMNS: dict[str, SortColumn[nodes.NodeRow]] = {
    "status": SortColumn(attrgetter("status"), descending=False),
    "name": SortColumn(by_name, descending=False),
    "site": SortColumn(lambda row: folded(row.node.site.name), descending=False),
    "source": SortColumn(attrgetter("node.source"), descending=False),
    "calibration": SortColumn(attrgetter("calibration"), descending=False),
    "gain": SortColumn(lambda row: row.correction and row.correction.gain),
    "age": SortColumn(lambda row: row.air.time_s or 0, descending=False),
}


def table(request: Request, visit: VisitDep, query: TableQueryDep) -> Response:
    with visit.reading() as record:
        rows = sorted(nodes.rows(record, record.nodes), key=by_name)
    shown = listing(rows, COLUMNS, query, attrgetter("node.site.name"))
    return render(request, visit, "nodes.html", count=len(rows), table=shown)


def page(request: Request, visit: VisitDep, query: PeriodQueryDep, node_id: Id) -> Response:
    with visit.reading() as record:
        if not visit.operator:
            try:
                record.site(node_id)
            except NotFoundError:
                raise SignInError("") from None
            return RedirectResponse(f"site?{request.url.query}")
        node = record.node(node_id)
        subject = Subject.of(node)
        period = query.of(record, [subject])
        start_s, end_s = unix_s(period.start), unix_s(period.end)
        return render(
            request,
            visit,
            "node.html",
            subject=subject,
            row=nodes.rows(record, [node])[0],
            alerts=list_alerts(record, node.id, open_only=True),
            out_of_service=exclusions.out_of_service(record.db).get(node.key),
            period=period,
            history=history.history(record, [subject], start_s, end_s, period.step),
            deployments=nodes.deployments(record, node),
            gain=nodes.gain(record, node),
            facts=[each for each in nodes.facts(node, visit.language) if each[1]],
            flags=history.flag_counts(record, subject, visit.now_s - FLAG_DAYS * DAY_S),
            log=[each for each in log.entries(record.db) if each.node in (node.id, None)][::-1],
            downloads=downloads(record, subject),
            standard_time=record.standard_time,
        )
