"""The first page: the air in a sentence, the map, and the list of sites."""

from operator import attrgetter
from urllib.parse import urlsplit

from fastapi import Request, Response

from tyndall_hub.web.chart_period import PeriodQueryDep
from tyndall_hub.web.listing import SortColumn, TableQueryDep, by_name, listing
from tyndall_hub.web.pages import site
from tyndall_hub.web.rendering import render
from tyndall_hub.web.security import tile_url
from tyndall_hub.web.views.current import (
    SiteReading,
    advisories_in_force,
    outdoors,
    overall,
    severity,
    site_readings,
)
from tyndall_hub.web.views.maps import mapped
from tyndall_hub.web.visits import VisitDep

HIGHEST = 6
MAX_HELPING_STATIONS = 2
_TRENDS = {"falling": -1, "steady": 0, "rising": 1, None: None}

# Sorting is stable, so ties stay in the order of the worst air.
COLUMNS: dict[str, SortColumn[SiteReading]] = {
    "index": SortColumn(lambda each: None if each.level is None else severity(each)),
    "name": SortColumn(by_name, descending=False),
    "value": SortColumn(lambda each: None if each.stale else each.pm25),
    "trend": SortColumn(lambda each: _TRENDS[each.trend]),
    "age": SortColumn(lambda each: each.time.timestamp() if each.time else 0, descending=False),
    "status": SortColumn(attrgetter("status"), descending=False),
}


def page(
    request: Request,
    visit: VisitDep,
    query: TableQueryDep,
    period: PeriodQueryDep,
    year: site.Year = None,
) -> Response:
    """With only one site, it is that site's page."""
    with visit.reading() as record:
        every = site_readings(record)
        has_map, advised = bool(mapped(record, every)), advisories_in_force(record)
    # The station that keeps an owner's one sensor calibrated does not make a network of it.
    own = [each for each in every if each.kind != "reference"] or every
    if len(own) == 1 and len(every) <= 1 + MAX_HELPING_STATIONS:
        return site.page(request, visit, period, own[0].id, year)
    tiles = tile_url(visit.config.web)
    return render(
        request,
        visit,
        "overview.html",
        count=len(every),
        has_map=has_map,
        advisories=advised,
        overall=overall(every, visit),
        highest=[each for each in outdoors(every) if each.level is not None][:HIGHEST],
        maybe_smoky=[each for each in outdoors(every) if each.may_be_smoke],
        with_status=[each for each in every if each.status],
        table=listing(every, COLUMNS, query, attrgetter("id")),
        newest=max((e.time for e in every if e.time and e.pm25 is not None), default=None),
        tiles=tiles,
        tile_host=urlsplit(tiles).hostname,
    )
