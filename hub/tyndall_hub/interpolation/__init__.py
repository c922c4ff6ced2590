"""The air between the sensors. `field`, `learning`, `levels` and `kriging` need no store."""

from tyndall_hub.interpolation.learning import MIN_SITES, Accuracy
from tyndall_hub.interpolation.months import refit
from tyndall_hub.interpolation.queries import (
    MAX_DISTANCE_KM,
    Bounds,
    CurrentValues,
    GridEstimate,
    Lacking,
    NoEstimateError,
    PointEstimate,
    accuracy,
    estimate,
    estimate_hours,
    surface,
)

__all__ = [
    "MAX_DISTANCE_KM",
    "MIN_SITES",
    "Accuracy",
    "Bounds",
    "CurrentValues",
    "GridEstimate",
    "Lacking",
    "NoEstimateError",
    "PointEstimate",
    "accuracy",
    "estimate",
    "estimate_hours",
    "refit",
    "surface",
]
