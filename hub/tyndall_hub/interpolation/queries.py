"""The map's answers, from the store: a surface, one spot, or some places at every hour."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import msgspec
import numpy as np
import pandas as pd
import sqlalchemy as sa

from tyndall_hub.geography import nearest
from tyndall_hub.interpolation.field import Estimates, Structure, Targets, interpolate
from tyndall_hub.interpolation.learning import MIN_SITES, Accuracy
from tyndall_hub.store import Store, doubts, hours, nodes, spatial_models
from tyndall_hub.times import END_OF_TIME_S
from tyndall_shared.arrays import Doubles
from tyndall_shared.errors import TyndallError
from tyndall_shared.geography import EARTH_RADIUS_KM, points_km
from tyndall_shared.hours import HOUR_S

# The cells along a surface's longer side.
CELLS = 64
# Nothing is estimated further than this from every reporting site, or than the network's reach.
MAX_DISTANCE_KM = 50
# Hours times places that are estimated at once, which bounds the memory.
BATCH = 20_000

# South, west, north and east [degrees]. East may pass 180.
Bounds = tuple[float, float, float, float]


class NoEstimateError(TyndallError):
    """Too little is known for an estimate. The message says what is lacking."""


class PointEstimate(NamedTuple):
    """PM2.5 and its 90 % interval [µg/m³]. `certainty` falls from 1 at a site to 0 far from all."""

    pm25: float
    low: float
    high: float
    certainty: float


class GridEstimate(NamedTuple):
    """Cells in rows from north to south, within those edges. `pm25` is NaN far from all sites."""

    south: float
    west: float
    north: float
    east: float
    pm25: Doubles
    certainty: Doubles
    nodes: int


class _MapHour(NamedTuple):
    structure: Structure
    sites: pd.DataFrame
    # With the hour before and the hour after.
    readings: pd.DataFrame

    def at(self, targets: Targets) -> list[Doubles]:
        """PM2.5, low, high and certainty at each target."""
        found = interpolate(self.structure, self.readings, self.sites, targets, slice(1, 2))
        certainty = np.exp(-((found.nearest_km[0] / self.structure.reach_km) ** 2))
        return [*(each[0] for each in _within_range(found, self.structure)), certainty]


def surface(store: Store, hour_s: int, bounds: Bounds | None = None) -> GridEstimate:
    """The air in that hour within `bounds`, or else over the whole network."""
    hour = _read_hour(store, hour_s)
    bounds, shape, cells = _grid(hour.structure, bounds)
    pm25, _, _, certainty = hour.at(cells)
    grids = pm25.reshape(shape), certainty.reshape(shape)
    return GridEstimate(*bounds, *grids, int(hour.readings.iloc[1].count()))


def estimate(store: Store, hour_s: int, latitude: float, longitude: float) -> PointEstimate:
    hour = _read_hour(store, hour_s)
    values = hour.at(hour.structure.targets(points_km(latitude, longitude)))
    found = PointEstimate(*(float(each[0]) for each in values))
    if np.isnan(found.pm25):
        raise NoEstimateError(f"no node within {MAX_DISTANCE_KM} km reported in this hour")
    return found


def accuracy(store: Store, time_s: int = END_OF_TIME_S) -> Accuracy | None:
    """The error when each node is left out, in the month of that time or else the latest."""
    with store.read() as db:
        text = spatial_models.in_force(db, nodes.all_simulated(db), time_s, "accuracy")
    return msgspec.json.decode(text, type=Accuracy) if text else None


def estimate_hours(
    store: Store, points: Doubles, start_s: int, end_s: int
) -> Iterator[tuple[int, list[list[float]]]]:
    """Each hour in which any site reported, with PM2.5, low and high at each of the points."""
    with store.read() as db:
        sites, span = _enough_sites(db), hours.span(db) or (0, 0)
        months = sorted(spatial_models.fingerprints(db, nodes.all_simulated(db)))
    start_s, end_s = max(start_s, span[0] // HOUR_S * HOUR_S), min(end_s, span[1])
    if start_s >= end_s:
        raise NoEstimateError("the store has no hours in that period")
    edges = [start_s, *(each for each in months if start_s < each < end_s), end_s]
    for first_s, last_s in pairwise(edges):
        padded = first_s - HOUR_S, last_s + HOUR_S
        with store.read() as db:
            structure = _structure(db, first_s)
            stored = hours.wide(db, *padded, keys=sites.index.tolist())
            readings = doubts.without(stored, doubts.between(db, *padded))
        reported = np.flatnonzero(stored.iloc[1:-1].notna().any(axis=1)) + 1
        targets, step = structure.targets(points), max(BATCH // len(points), 1)
        for rows in (reported[first : first + step] for first in range(0, len(reported), step)):
            found = interpolate(structure, readings, sites, targets, rows)
            values = np.stack(_within_range(found, structure), axis=-1)
            yield from zip(stored.index[rows].tolist(), values.tolist(), strict=True)


def _read_hour(store: Store, hour_s: int) -> _MapHour:
    hour_s = hour_s // HOUR_S * HOUR_S
    with store.read() as db:
        sites = _enough_sites(db)
        readings = doubts.trusted(db, hour_s - HOUR_S, hour_s + 2 * HOUR_S, sites.index.tolist())
        if (count := readings.iloc[1].count()) < MIN_SITES:
            raise NoEstimateError(
                f"the map needs {MIN_SITES} nodes that are in service and under no alert, "
                f"and this hour has {count}"
            )
        return _MapHour(_structure(db, hour_s), sites, readings)


def _enough_sites(db: sa.Connection) -> pd.DataFrame:
    if len(sites := spatial_models.sites(db)) < MIN_SITES:
        raise NoEstimateError(
            f"the map needs {MIN_SITES} nodes with a location and a record, "
            f"and this network has {len(sites)}"
        )
    return sites


def _structure(db: sa.Connection, time_s: int) -> Structure:
    text = spatial_models.in_force(db, nodes.all_simulated(db), time_s, "structure")
    if text is None:
        raise NoEstimateError(
            f"the network's structure is not known yet: it is learned from hours in which "
            f"{MIN_SITES} nodes report"
        )
    return msgspec.json.decode(text, type=Structure)


def _within_range(found: Estimates, structure: Structure) -> list[Doubles]:
    near = found.nearest_km <= max(MAX_DISTANCE_KM, structure.reach_km)
    return [np.where(near, each, np.nan) for each in (found.pm25, found.low, found.high)]


@lru_cache(maxsize=4)  # Replaying an episode asks for the same cells hour after hour.
def _grid(structure: Structure, bounds: Bounds | None) -> tuple[Bounds, tuple[int, int], Targets]:
    south, west, north, east = bounds = bounds or _bounds(structure)
    extent = np.array([north - south, (east - west) * np.cos(np.radians((north + south) / 2))])
    rows, columns = np.ceil(CELLS * extent / extent.max()).clip(8, CELLS).astype(int)
    latitude = north - (np.arange(rows) + 0.5) / rows * (north - south)
    longitude = west + (np.arange(columns) + 0.5) / columns * (east - west)
    points = points_km(*np.meshgrid(latitude, longitude, indexing="ij"))
    return bounds, (rows, columns), structure.targets(points)


def _bounds(structure: Structure) -> Bounds:
    """Around the sites, with a margin. One that stands far from all others does not stretch it."""
    places = np.array(structure.places)
    points = points_km(*places.T)
    _, distance = nearest(points, points, 1, skip=np.arange(len(points)))
    latitude, longitude = places[distance[:, 0] <= max(MAX_DISTANCE_KM, structure.reach_km)].T
    longitude = np.unwrap(longitude, period=360)
    up = float(np.degrees(structure.reach_km / EARTH_RADIUS_KM))
    across = up / max(float(np.cos(np.radians(latitude.mean()))), 0.01)
    south, north = max(float(latitude.min()) - up, -90), min(float(latitude.max()) + up, 90)
    return south, float(longitude.min()) - across, north, float(longitude.max()) + across
