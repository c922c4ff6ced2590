"""How large a model's errors were, on hours that it had not seen."""

import numpy as np
from scipy.optimize import nnls

from tyndall_shared.arrays import Floats

# An error lasts about this long, so a short record has shown only a few independent ones.
CORRELATED_HOURS = 72
MIN_ERROR = 0.05  # [µg/m³]


def typical_error(estimate: Floats, errors: Floats) -> tuple[float, float]:
    """The floor [µg/m³] and the share of the estimate whose sum is the mean size of an error."""
    # Weighted, or the few highest hours would set the width for clean air too.
    weights = 1 / (estimate + estimate.mean() + MIN_ERROR)
    terms = np.column_stack([weights, weights * estimate])
    floor, share = nnls(terms, weights * np.abs(errors))[0]
    return float(max(floor, 0.1 * np.abs(errors).mean(), MIN_ERROR)), float(share)
