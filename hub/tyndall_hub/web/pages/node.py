"""One node's page."""

from collections.abc import Iterator
from datetime import date, datetime, timedelta, timezone
from typing import Annotated

import msgspec
from fastapi import Query, Request, Response

from tyndall_hub.store import exclusions, nodes, rollups
from tyndall_hub.web.chart_period import PeriodQueryDep
from tyndall_hub.web.dependencies import DashboardDep, IndexDep
from tyndall_hub.web.formatting import counted
from tyndall_hub.web.parameters import FIRST_DAY, LAST_DAY
from tyndall_hub.web.rendering import render
from tyndall_hub.web.views import history
from tyndall_hub.web.views.alerts import list_alerts
from tyndall_hub.web.views.base import find_node
from tyndall_hub.web.views.forecast import forecast
from tyndall_hub.web.views.present import present
from tyndall_hub.web.views.summaries import local_date
from tyndall_shared import payloads
from tyndall_shared.hours import DAY_S

FLAG_DAYS = 30
BASES = {
    "generic": "a general correction",
    "distant": "fitted to a monitor some distance away",
    "colocation": "fitted beside a reference monitor",
}


def page(
    request: Request,
    dashboard: DashboardDep,
    index: IndexDep,
    query: PeriodQueryDep,
    node_id: Annotated[str, Query(alias="id")],
    year: Annotated[int | None, Query(ge=FIRST_DAY.year, le=LAST_DAY.year)] = None,
) -> Response:
    now_s = dashboard.clock()
    with dashboard.store.read() as db:
        node = find_node(db, node_id)
        first, last = (
            local_date(db, end or now_s) for end in (node.first_hour_s, node.last_hour_s)
        )
        shown = (date(year, 1, 1), date(year, 12, 31)) if year else (_twelve_months_to(last), last)
        months = history.months(db, node, *shown)
        flags = history.flag_counts(db, node, int(now_s) - FLAG_DAYS * DAY_S)
        out_of_service = exclusions.out_of_service(db).get(node.key)
        outlook = forecast(db, node, now_s)
        standard = timezone(timedelta(seconds=rollups.utc_offset_s(db)))
    years = range(last.year, first.year - 1, -1) if node.first_hour_s else range(0)
    health = msgspec.convert(node.health, payloads.Health | None)
    return render(
        request,
        "node.html",
        index=index,
        node=present(dashboard.store, index, now_s, only=node)[0],
        alerts=list_alerts(dashboard.store, node.id, open_only=True),
        maintenance=out_of_service,
        period=query.of([node], now_s),
        forecast=outlook,
        year=year,
        years=years,
        months=months,
        flags=flags,
        health=health,
        facts=[*_facts(node, first, last), *(_health_facts(health) if health else ())],
        downloads=[
            (each, *(datetime(start, 1, 1, tzinfo=standard) for start in (each, each + 1)))
            for each in years
        ],
    )


def _twelve_months_to(last: date) -> date:
    return date(last.year - 1 + last.month // 12, last.month % 12 + 1, 1)


def _facts(node: nodes.Node, first: date, last: date) -> Iterator[tuple[str, str]]:
    yield "Id", node.id
    if node.latitude is None:
        yield "Location", "None was given, so it is not on the map"
    else:
        yield "Location", f"{node.latitude:.4f}, {node.longitude:.4f}"
    if node.first_hour_s:
        yield "Record", f"{first:%d %b %Y} to {last:%d %b %Y}"
    if node.online is not None:
        yield "Connection", "Online" if node.online else "Offline"


def _health_facts(health: payloads.Health) -> Iterator[tuple[str, str]]:
    yield "Particle sensor", _sensor(health.sps30)
    yield "Humidity sensor", _sensor(health.sht85)
    yield "Calibration", _model(health.model)
    if health.model.advice:
        yield "To improve it", health.model.advice
    yield "Own forecaster", _model(health.forecaster)
    yield "Clock", health.clock.capitalize()
    storage = "On disk" if health.store.status == "ok" else "In memory only"
    yield "Storage", f"{storage}, with {counted(health.queued_hours, 'hour')} waiting to be sent"
    yield "Software", f"Tyndall {health.version}"


def _sensor(sensor: payloads.SensorHealth) -> str:
    status = {"starting": "Starting", "ok": "Working", "fault": "Failing"}[sensor.status]
    details = [
        sensor.serial_number and f"serial number {sensor.serial_number}",
        sensor.firmware and f"firmware {sensor.firmware}",
        counted(sensor.bad_reads, "bad read") if sensor.bad_reads else None,
    ]
    return ", ".join([status, *filter(None, details)])


def _model(model: payloads.ModelHealth) -> str:
    if model.status != "ok":
        return "None" if model.status == "none" else "Failing"
    return ", ".join(
        filter(None, [model.name, BASES.get(model.basis or ""), model.id and f"id {model.id}"])
    )
