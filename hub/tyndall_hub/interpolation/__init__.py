"""The air between the sensors. `field`, `learning`, `levels` and `kriging` need no store."""

from tyndall_hub.interpolation.learning import Accuracy
from tyndall_hub.interpolation.months import refit
from tyndall_hub.interpolation.queries import (
    Bounds,
    GridEstimate,
    NoEstimateError,
    PointEstimate,
    accuracy,
    estimate,
    estimate_hours,
    surface,
)

__all__ = [
    "Accuracy",
    "Bounds",
    "GridEstimate",
    "NoEstimateError",
    "PointEstimate",
    "accuracy",
    "estimate",
    "estimate_hours",
    "refit",
    "surface",
]
