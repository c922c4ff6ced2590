"""The operator's page: the collector, the errors of map and forecasts, maintenance, roll-out."""

from operator import attrgetter

from fastapi import Request, Response

from tyndall_hub.web.dependencies import DashboardDep, IndexDep
from tyndall_hub.web.listing import SortColumn, TableQueryDep, by_name, listing
from tyndall_hub.web.rendering import render
from tyndall_hub.web.views.rollout import Delivery, deliveries, progress
from tyndall_hub.web.views.status import status

ROWS_PER_PAGE = 10
COLUMNS: dict[str, SortColumn[Delivery]] = {
    "state": SortColumn(lambda each: ("installed", "waiting", "refused").index(each.state)),
    "name": SortColumn(by_name, descending=False),
}


def page(
    request: Request, dashboard: DashboardDep, index: IndexDep, query: TableQueryDep
) -> Response:
    sent = deliveries(dashboard.store)
    return render(
        request,
        "status.html",
        index=index,
        hub=status(dashboard.store, dashboard.clock()),
        models=progress(sent),
        table=listing(sent, COLUMNS, query, attrgetter("node"), ROWS_PER_PAGE),
    )
