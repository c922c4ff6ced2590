"""Places as points in space, so that distances hold anywhere on Earth, across ±180° too."""

import numpy as np
from numpy.typing import ArrayLike

from tyndall_shared.arrays import Doubles

EARTH_RADIUS_KM = 6371.0

Place = tuple[float, float]  # Latitude and longitude in degrees.


def points_km(latitude: ArrayLike, longitude: ArrayLike) -> Doubles:
    """[place, 3]. Up to 1,000 km, the straight line is within 0.1 % of the way over the ground."""
    north, east = (np.radians(np.asarray(each, float).ravel()) for each in (latitude, longitude))
    directions = np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)
    return np.asarray(EARTH_RADIUS_KM * np.column_stack(directions))


def distances_km(points: Doubles, others: Doubles) -> Doubles:
    """[point, other]. SciPy's `cdist` is hardly faster, and would cost a small hub 24 MiB."""
    return np.sqrt(sum((points[:, None, axis] - others[:, axis]) ** 2 for axis in range(3)))


def distance_km(one: Place, other: Place) -> float:
    """Along a great circle."""
    chord_km = np.linalg.norm(points_km(*one) - points_km(*other))
    return float(2 * EARTH_RADIUS_KM * np.arcsin(min(1, chord_km / (2 * EARTH_RADIUS_KM))))
