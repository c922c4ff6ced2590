"""The operator's pages about the network as a whole: its status, and its alerts."""

from operator import attrgetter

from fastapi import Request, Response

from tyndall_hub import log
from tyndall_hub.calibration.stations import advice
from tyndall_hub.store import station_calibration
from tyndall_hub.web.listing import SortColumn, TableQueryDep, by_name, listing
from tyndall_hub.web.rendering import render
from tyndall_hub.web.views.alerts import Alert, list_alerts
from tyndall_hub.web.views.status import Delivery, deliveries, progress, sources, status
from tyndall_hub.web.visits import VisitDep

ROWS_PER_PAGE = 10
RECENT = 30
DELIVERY_COLUMNS: dict[str, SortColumn[Delivery]] = {
    "state": SortColumn(
        lambda each: ("installed", "waiting", "replaced", "refused").index(each.state)
    ),
    "name": SortColumn(by_name, descending=False),
}
NEWEST_FIRST: dict[str, SortColumn[Alert]] = {"raised": SortColumn(attrgetter("raised"))}


def page(request: Request, visit: VisitDep, query: TableQueryDep) -> Response:
    with visit.reading() as record:
        sent, db = deliveries(record), record.db
        corrected = len(station_calibration.in_force(db))
        return render(
            request,
            visit,
            "status.html",
            hub=status(record),
            corrected=corrected,
            scores=station_calibration.recent_scores(db),
            wanted=advice.find(db)[:3] if corrected else [],
            nodes={node.key: node for node in record.nodes},
            log=log.entries(db)[::-1][:ROWS_PER_PAGE],
            models=progress(sent),
            table=listing(sent, DELIVERY_COLUMNS, query, attrgetter("node"), ROWS_PER_PAGE),
        )


def alerts(
    request: Request, visit: VisitDep, query: TableQueryDep, node: str | None = None
) -> Response:
    """For one node, its cleared alerts get their charts too."""
    with visit.reading() as record:
        shown = list_alerts(record, node, open_only=node is None)
        recent = [] if node else list_alerts(record, limit=len(shown) + RECENT)
        return render(
            request,
            visit,
            "alerts.html",
            node=None if node is None else record.node(node),
            unheard=[each for each in sources(record) if not each.listening],
            table=listing(shown, NEWEST_FIRST, query, attrgetter("node"), ROWS_PER_PAGE),
            cleared=[alert for alert in recent if alert.cleared][:RECENT],
        )
