"""The open alerts with their evidence, and those that have cleared."""

from operator import attrgetter

from fastapi import Request, Response

from tyndall_hub.web.dependencies import DashboardDep, IndexDep
from tyndall_hub.web.listing import SortColumn, TableQueryDep, listing
from tyndall_hub.web.rendering import render
from tyndall_hub.web.views.alerts import Alert, list_alerts
from tyndall_hub.web.views.base import find_node

CARDS_PER_PAGE = 10
RECENT = 30
NEWEST_FIRST: dict[str, SortColumn[Alert]] = {"raised": SortColumn(attrgetter("raised"))}


def page(
    request: Request,
    dashboard: DashboardDep,
    index: IndexDep,
    query: TableQueryDep,
    node: str | None = None,
) -> Response:
    """For one node, its cleared alerts get their charts too."""
    shown = list_alerts(dashboard.store, node, open_only=node is None)
    recent = [] if node else list_alerts(dashboard.store, limit=len(shown) + RECENT)
    with dashboard.store.read() as db:
        subject = None if node is None else find_node(db, node)
    return render(
        request,
        "alerts.html",
        index=index,
        node=subject,
        table=listing(shown, NEWEST_FIRST, query, attrgetter("node"), CARDS_PER_PAGE),
        cleared=[alert for alert in recent if alert.cleared][:RECENT],
    )
