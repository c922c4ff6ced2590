"""Places as points in space, so that distances hold anywhere on Earth, across ±180° too."""

from collections.abc import Iterable
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import KDTree

from tyndall_shared.arrays import Doubles

Indices = NDArray[np.intp]

EARTH_RADIUS_KM = 6371.0


class Placed(Protocol):
    @property
    def latitude(self) -> float | None: ...

    @property
    def longitude(self) -> float | None: ...


def points_km(latitude: ArrayLike, longitude: ArrayLike) -> Doubles:
    """[place, 3]. Up to 1,000 km, the straight line is within 0.1 % of the way over the ground."""
    north, east = (np.radians(np.asarray(each, float).ravel()) for each in (latitude, longitude))
    directions = np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)
    return np.asarray(EARTH_RADIUS_KM * np.column_stack(directions))


def points_of(placed: Iterable[Placed]) -> Doubles:
    """The same for nodes or sites, all of which have a place."""
    return points_km(*np.array([(each.latitude, each.longitude) for each in placed], float).T)


def nearest(
    points: Doubles, targets: Doubles, count: int, skip: Indices | None = None
) -> tuple[Indices, Doubles]:
    """The rows of the points nearest to each target, nearest first, and their distances [km].

    Target i never gets point `skip[i]`. Where points run out, the row is 0 and the distance inf.
    """
    distance, index = KDTree(points).query(targets, k=range(1, count + 2))
    if skip is not None:
        order = np.argsort(index == skip[:, None], axis=1, kind="stable")
        distance, index = (np.take_along_axis(each, order, 1) for each in (distance, index))
    return np.where(np.isinf(distance), 0, index)[:, :count], distance[:, :count]


def compact_groups(points: Doubles, max_size: int) -> list[Indices]:
    """The rows in compact groups, made by halving each across its widest extent."""
    if len(points) <= max_size:
        return [np.arange(len(points))]
    halves = np.array_split(np.argsort(points[:, np.ptp(points, axis=0).argmax()]), 2)
    return [half[rows] for half in halves for rows in compact_groups(points[half], max_size)]
