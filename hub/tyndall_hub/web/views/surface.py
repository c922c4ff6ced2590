"""The estimate between the nodes: as a grid for the map, and at one spot."""

from collections.abc import Callable
from datetime import datetime
from typing import TypeVar

from tyndall_hub import interpolation
from tyndall_hub.interpolation import Bounds, NoEstimateError
from tyndall_hub.store import Store
from tyndall_hub.web.views.base import View, numbers, utc_datetime
from tyndall_hub.web.views.indices import Index
from tyndall_shared.hours import HOUR_S

# After an hour's end, the time for the nodes to send it.
DELIVERY_S = 120

Found = TypeVar("Found")


class Grid(View):
    """Cells in rows from north to south, within those edges [degrees]."""

    time: datetime
    """The hour's start."""
    south: float
    west: float
    north: float
    east: float
    pm25: list[list[float | None]]
    """In µg/m³. Null far from every node."""
    certainty: list[list[float | None]]
    """From 1 at a node to 0 where nothing is known."""
    band_edges: list[float]
    """The top of each of the index's levels but the last [µg/m³]."""


class Surface(View):
    grid: Grid | None
    note: str
    """How large the error is when each node is left out, or why there is no grid."""


class Estimate(View):
    """In µg/m³, with its 90 % interval."""

    time: datetime
    """The hour's start."""
    pm25: float
    pm25_low: float
    pm25_high: float
    certainty: float
    """From 1 at a node to 0 where nothing is known."""


def surface(
    store: Store, index: Index, now_s: float, hour_s: int | None, bounds: Bounds | None
) -> Surface:
    try:
        hour_s, found = _at(hour_s, now_s, lambda each: interpolation.surface(store, each, bounds))
    except NoEstimateError as error:
        return Surface(grid=None, note=f"The air between the sensors is not shown: {error}.")
    grid = Grid(
        time=utc_datetime(hour_s),
        south=found.south,
        west=found.west,
        north=found.north,
        east=found.east,
        pm25=numbers(found.pm25, 1),
        certainty=numbers(found.certainty),
        band_edges=list(index.edges),
    )
    note = (
        f"The shading is an estimate from {found.sites} sensors, and fades where little is known."
    )
    return Surface(grid=grid, note=f"{note} {error_in_words(store, hour_s)}".strip())


def error_in_words(store: Store, time_s: int) -> str:
    if (accuracy := interpolation.accuracy(store, time_s)) is None:
        return ""
    return (
        f"With each sensor left out in turn, the others’ estimate of it is typically off by "
        f"{accuracy.rmse:.1f} µg/m³ (RMSE), where the mean is {accuracy.mean:.1f}. "
        f"The 90 % interval held {100 * accuracy.coverage:.0f} % of their readings."
    )


def estimate(
    store: Store, now_s: float, hour_s: int | None, latitude: float, longitude: float
) -> Estimate:
    hour_s, found = _at(
        hour_s, now_s, lambda each: interpolation.estimate(store, each, latitude, longitude)
    )
    pm25, low, high, certainty = numbers(found)
    return Estimate(
        time=utc_datetime(hour_s), pm25=pm25, pm25_low=low, pm25_high=high, certainty=certainty
    )


def _at(hour_s: int | None, now_s: float, find: Callable[[int], Found]) -> tuple[int, Found]:
    """That hour, or else the later of the last two that has an answer. An older one is stale."""
    if hour_s is not None:
        return hour_s, find(hour_s)
    last_s = int(now_s - DELIVERY_S) // HOUR_S * HOUR_S - HOUR_S
    try:
        return last_s, find(last_s)
    except NoEstimateError:
        return last_s - HOUR_S, find(last_s - HOUR_S)
