"""The first page: the air in a sentence, the map, and the list of nodes."""

from urllib.parse import urlsplit

from fastapi import Request, Response

from tyndall_hub.web.dependencies import DashboardDep, IndexDep
from tyndall_hub.web.listing import SortColumn, TableQueryDep, by_name, listing
from tyndall_hub.web.rendering import render
from tyndall_hub.web.security import tile_url
from tyndall_hub.web.views.base import real_if_any
from tyndall_hub.web.views.maps import mapped
from tyndall_hub.web.views.present import Present, overall, present, severity

HIGHEST = 6
_TRENDS = {"falling": -1, "steady": 0, "rising": 1, None: None}

# Sorting is stable, so ties stay in the order of the worst air.
COLUMNS: dict[str, SortColumn[Present]] = {
    "index": SortColumn(lambda node: None if node.level is None else severity(node)),
    "name": SortColumn(by_name, descending=False),
    "value": SortColumn(lambda node: None if node.stale else node.pm25),
    "trend": SortColumn(lambda node: _TRENDS[node.trend]),
    "age": SortColumn(lambda node: node.time.timestamp() if node.time else 0, descending=False),
    "trouble": SortColumn(lambda node: node.trouble, descending=False),
}


def page(
    request: Request, dashboard: DashboardDep, index: IndexDep, query: TableQueryDep
) -> Response:
    every = present(dashboard.store, index, dashboard.clock())
    tiles = tile_url(dashboard.config.web)
    return render(
        request,
        "overview.html",
        index=index,
        count=len(every),
        has_map=bool(mapped(dashboard.store, every)),
        overall=overall(every, index),
        highest=[node for node in real_if_any(every) if node.level is not None][:HIGHEST],
        troubled=[node for node in every if node.trouble],
        table=listing(every, COLUMNS, query, lambda node: node.id),
        newest=max(
            (node.time for node in every if node.time and node.pm25 is not None), default=None
        ),
        tiles=tiles,
        tile_host=urlsplit(tiles).hostname,
    )
