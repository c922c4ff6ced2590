"""How a fit went: its learning curve, and the size of its errors on hours that it had not seen."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from tyndall_shared.arrays import Floats

# An error lasts about this long, so a short record has shown only a few independent ones.
CORRELATED_HOURS = 72
MIN_ERROR = 0.05  # [µg/m³]


def typical_error(estimate: Floats, errors: Floats) -> tuple[float, float]:
    """The floor [µg/m³] and the share of the estimate whose sum is the mean size of an error."""
    from scipy.optimize import nnls  # Slow to load, and only training needs it.

    # Weighted, or the few highest hours would set the width for clean air too.
    weights = 1 / (estimate + estimate.mean() + MIN_ERROR)
    terms = np.column_stack([weights, weights * estimate])
    floor, share = nnls(terms, weights * np.abs(errors))[0]
    return float(max(floor, 0.1 * np.abs(errors).mean(), MIN_ERROR)), float(share)


@dataclass(frozen=True)
class LearningCurve:
    """Mean loss after each round, on the hours being fitted and on later ones."""

    training: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)


def learning_curves(fitted: Mapping[str, object]) -> dict[str, LearningCurve]:
    """The curves of those models that have a network of their own."""
    curves = {name: getattr(model, "curve", None) for name, model in fitted.items()}
    return {name: curve for name, curve in curves.items() if curve}
