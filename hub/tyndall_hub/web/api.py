"""The JSON and CSV API. A route's docstring is its description for users."""

from dataclasses import fields
from datetime import datetime
from operator import attrgetter, itemgetter
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Response

from tyndall_hub import export
from tyndall_hub.store import nodes
from tyndall_hub.times import CalendarUnit
from tyndall_hub.web import parameters as given
from tyndall_hub.web.dependencies import DashboardDep, IndexDep
from tyndall_hub.web.views import (
    alerts,
    forecast,
    history,
    maps,
    present,
    rollout,
    status,
    summaries,
    surface,
)
from tyndall_hub.web.views.base import QueryError, find_node, unix_s
from tyndall_shared.hours import DAY_S, HOUR_S

router = APIRouter(prefix="/api", generate_unique_id_function=lambda route: route.name)


class CsvResponse(Response):
    media_type = "text/csv"

    def named(self, name: str) -> "CsvResponse":
        safe = "".join(each if each.isascii() and each.isalnum() else "-" for each in name[:100])
        self.headers["Content-Disposition"] = f'attachment; filename="{safe}.csv"'
        return self


async def _interval(
    dashboard: DashboardDep, start: given.Start = None, end: given.End = None
) -> range:
    end_s = unix_s(end) if end else int(dashboard.clock())
    return range(unix_s(start) if start else end_s - 7 * DAY_S, end_s)


Interval = Annotated[range, Depends(_interval)]


@router.get("/nodes")
def list_nodes(dashboard: DashboardDep, index: IndexDep) -> list[present.Present]:
    """Every node that is in service, with its newest reading. The worst air comes first."""
    return present.present(dashboard.store, index, dashboard.clock())


@router.get("/nodes.csv", response_class=CsvResponse)
def list_nodes_csv(dashboard: DashboardDep, index: IndexDep) -> Response:
    """The same as a table."""
    columns = [name for name in present.Present.model_fields if name != "last_24_hours"]
    rows = (
        (node.model_dump(mode="json") | {"flags": " ".join(node.flags)})
        for node in list_nodes(dashboard, index)
    )
    return CsvResponse(export.csv_text([columns, *map(itemgetter(*columns), rows)])).named("nodes")


@router.get("/health")
def get_health(dashboard: DashboardDep, node: given.NodeId) -> dict[str, Any] | None:
    """The last health message that a node published, or null."""
    with dashboard.store.read() as db:
        return find_node(db, node).health


@router.get("/hours")
def list_hours(
    dashboard: DashboardDep, node: given.NodeId, interval: Interval
) -> list[history.Hour]:
    """One node’s hours with their flags, for up to 366 days."""
    history.check_period(interval.start, interval.stop, history.MAX_DOWNLOAD_DAYS)
    with dashboard.store.read() as db:
        return history.measured_hours(db, find_node(db, node), interval.start, interval.stop)


@router.get("/hours.csv", response_class=CsvResponse)
def list_hours_csv(dashboard: DashboardDep, node: given.NodeId, interval: Interval) -> Response:
    """The same with every channel, as the hub’s export command writes it."""
    history.check_period(interval.start, interval.stop, history.MAX_DOWNLOAD_DAYS)
    with dashboard.store.read() as db:
        find_node(db, node)
    chunks = export.csv_chunks(dashboard.store, [node], interval.start, interval.stop)
    return CsvResponse("".join(chunks)).named(f"{node}-hours")


@router.get("/history")
def get_history(
    dashboard: DashboardDep, node: given.NodeIds, interval: Interval
) -> history.History:
    """Series on one time axis: hours for up to 93 days, and daily means for up to 20 years."""
    with dashboard.store.read() as db:
        chosen = [find_node(db, each) for each in node]
        return history.history(db, chosen, interval.start, interval.stop)


@router.get("/pattern")
def get_pattern(dashboard: DashboardDep, node: given.NodeId) -> history.Pattern:
    """A node’s typical day."""
    with dashboard.store.read() as db:
        return history.pattern(db, find_node(db, node), dashboard.zone(db))


@router.get("/forecast")
def get_forecast(dashboard: DashboardDep, node: given.NodeId) -> forecast.Forecast:
    """A node’s next 24 hours, and how its earlier forecasts scored."""
    with dashboard.store.read() as db:
        return forecast.forecast(db, find_node(db, node), dashboard.clock())


@router.get("/summaries")
def list_summaries(
    dashboard: DashboardDep,
    period: Annotated[CalendarUnit, Query(description="day, month or year.")] = "month",
    first: given.Day = None,
    last: given.Day = None,
    node: given.OptionalNodeId = None,
) -> list[summaries.Summary]:
    """Means, completeness and days over the limits, for each period from the first day to the
    last. One request covers up to 12,000 days or months, counted over all its nodes."""
    now_s = dashboard.clock()
    with dashboard.store.read() as db:
        chosen = nodes.every(db) if node is None else [find_node(db, node)]
        today = summaries.local_date(db, now_s)
        return summaries.summaries(db, chosen, period, first or today, last or today, now_s)


@router.get("/summaries.csv", response_class=CsvResponse)
def list_summaries_csv(
    rows: Annotated[list[summaries.Summary], Depends(list_summaries)],
) -> Response:
    """The same as a table."""
    columns = [field.name for field in fields(summaries.Summary)]
    text = export.csv_text([columns, *map(attrgetter(*columns), rows)])
    return CsvResponse(text).named("summaries")


@router.get("/map")
def get_map(dashboard: DashboardDep, index: IndexDep, time: given.StoredHour = None) -> maps.Map:
    """The nodes that have a location, with their values now or in a stored hour."""
    return maps.map_at(dashboard.store, index, dashboard.clock(), _hour_s(time))


@router.get("/surface")
def get_surface(
    dashboard: DashboardDep,
    index: IndexDep,
    time: given.StoredHour = None,
    south: given.LatitudeEdge = None,
    west: given.LongitudeEdge = None,
    north: given.LatitudeEdge = None,
    east: given.LongitudeEdge = None,
) -> surface.Surface:
    """The estimate between the nodes, on a grid over an area or else the whole network."""
    if south is None and west is None and north is None and east is None:
        bounds = None
    elif south is None or west is None or north is None or east is None:
        raise QueryError("An area needs all of south, west, north and east.")
    elif south >= north or west >= east:
        raise QueryError("South must be less than north, and west less than east.")
    else:
        bounds = south, west, north, east
    return surface.surface(dashboard.store, index, dashboard.clock(), _hour_s(time), bounds)


@router.get("/estimate")
def get_estimate(
    dashboard: DashboardDep,
    latitude: given.Latitude,
    longitude: given.Longitude,
    time: given.StoredHour = None,
) -> surface.Estimate:
    """The estimate at one spot, with its interval."""
    return surface.estimate(dashboard.store, dashboard.clock(), _hour_s(time), latitude, longitude)


@router.get("/alerts")
def list_alerts(
    dashboard: DashboardDep,
    node: given.OptionalNodeId = None,
    open_only: Annotated[bool, Query(description="Leave out those that have cleared.")] = False,
) -> list[alerts.Alert]:
    """The newest 2,000 alerts, each with what was seen and what to do."""
    return alerts.list_alerts(dashboard.store, node, open_only)


@router.get("/neighbours")
def get_neighbours(
    dashboard: DashboardDep, node: given.NodeId, interval: Interval
) -> alerts.Comparison:
    """A node’s hours beside what its neighbours imply, for up to 60 days."""
    return alerts.against_neighbours(dashboard.store, node, interval.start, interval.stop)


@router.get("/status")
def get_status(dashboard: DashboardDep) -> status.Status:
    """The collector’s state, the errors of the map and the forecasts, and nodes out of service."""
    return status.status(dashboard.store, dashboard.clock())


@router.get("/rollout")
def list_deliveries(dashboard: DashboardDep) -> list[rollout.Delivery]:
    """Which model each node was last sent, and whether it has installed or refused it."""
    return rollout.deliveries(dashboard.store)


def _hour_s(time: datetime | None) -> int | None:
    return None if time is None else unix_s(time) // HOUR_S * HOUR_S
