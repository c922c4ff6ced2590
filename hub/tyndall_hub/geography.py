"""Finding the places that are near each other."""

from collections.abc import Iterable
from typing import Protocol

import numpy as np

from tyndall_shared.arrays import Doubles, Indices
from tyndall_shared.geography import distances_km, points_km

# Up to so many pairs are all measured. A small hub then never loads SciPy, which takes 24 MiB.
MAX_PAIRS = 200_000


class Placed(Protocol):
    @property
    def latitude(self) -> float | None: ...

    @property
    def longitude(self) -> float | None: ...


def points_of(placed: Iterable[Placed]) -> Doubles:
    """[place, 3] in km, for nodes or sites that all have a place."""
    return points_km(*np.array([(each.latitude, each.longitude) for each in placed], float).T)


def nearest(
    points: Doubles, targets: Doubles, count: int, skip: Indices | None = None
) -> tuple[Indices, Doubles]:
    """The rows of the points nearest to each target, nearest first, and their distances [km].

    Target i never gets point `skip[i]`. Where points run out, the row is 0 and the distance inf.
    """
    if len(points) * len(targets) <= MAX_PAIRS:
        missing = np.full((len(targets), count + 1), np.inf)
        distance = np.hstack([distances_km(targets, points), missing])
        index = np.argsort(distance, axis=1, kind="stable")[:, : count + 1]
        distance = np.take_along_axis(distance, index, 1)
    else:
        from scipy.spatial import KDTree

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
