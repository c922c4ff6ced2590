"""The nodes on the map, now or in a stored hour."""

from datetime import datetime
from typing import Any

from tyndall_hub.store import Store, doubts, exclusions, hours, nodes
from tyndall_hub.web.views.base import View, numbers, real_if_any, utc_datetime
from tyndall_hub.web.views.indices import Index
from tyndall_hub.web.views.present import Present, present
from tyndall_shared.hours import HOUR_S


class Marker(View):
    id: str
    name: str
    latitude: float
    longitude: float
    pm25: float | None
    """In µg/m³. Null if the node has no value for that time."""
    level: int | None
    """The band, from 0 to 5, in which `pm25` lies. Null if it is in doubt."""
    rating: str | None
    """The index in words."""
    trouble: str | None


class Map(View):
    nodes: list[Marker]
    """The highest first."""
    first_hour: datetime | None
    last_hour: datetime | None
    """With `first_hour`, the hours that can be asked for."""


def map_at(store: Store, index: Index, now_s: float, hour_s: int | None) -> Map:
    """The map for the hour that starts at `hour_s`, or else the present one."""
    markers = _present(store, index, now_s) if hour_s is None else _past(store, index, hour_s)
    with store.read() as db:
        span = hours.span(db)
    return Map(
        nodes=sorted(markers, key=lambda each: (each.level is None, -(each.pm25 or 0))),
        first_hour=utc_datetime(span[0]) if span else None,
        last_hour=utc_datetime(min(span[1], now_s) - HOUR_S) if span else None,
    )


def mapped(store: Store, every: list[Present]) -> list[Present]:
    """Those that the map shows."""
    with store.read() as db:
        simulated = nodes.all_simulated(db)
    return [node for node in every if node.latitude is not None and node.simulated == simulated]


def _present(store: Store, index: Index, now_s: float) -> list[Marker]:
    return [
        _marker(
            node,
            pm25=None if node.stale else node.pm25,
            level=None if node.pm25 is None or node.level is None else index.level_of(node.pm25),
            rating=(
                node.category
                if node.aqi is None or node.ahead_of_aqi
                else f"US AQI {node.aqi}, {node.category}"
            ),
            trouble=node.trouble,
        )
        for node in mapped(store, present(store, index, now_s))
    ]


def _past(store: Store, index: Index, hour_s: int) -> list[Marker]:
    with store.read() as db:
        located = [node for node in real_if_any(nodes.every(db)) if node.latitude is not None]
        keys = [node.key for node in located]
        values = numbers(hours.wide(db, hour_s, hour_s + HOUR_S, keys=keys).iloc[0])
        doubted = {each.node for each in doubts.between(db, hour_s, hour_s + HOUR_S)}
        retired = exclusions.retired(db)
    return [
        _marker(
            node,
            pm25=pm25,
            level=None if pm25 is None or node.key in doubted else index.level_of(pm25),
            rating=None,
            trouble="In doubt at that time" if node.key in doubted else None,
        )
        for node, pm25 in zip(located, values, strict=True)
        if pm25 is not None or node.key not in retired
    ]


def _marker(node: Present | nodes.Node, **reading: Any) -> Marker:
    place: dict[str, Any] = {"latitude": node.latitude, "longitude": node.longitude}
    return Marker(id=node.id, name=node.name, **place, **reading)
