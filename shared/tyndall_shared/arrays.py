"""Names for the types of array, and the median of values with gaps."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]  # What models take and give.
Doubles = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]


def median(values: Doubles, axis: int, min_count: int = 1) -> Doubles:
    """NaN where fewer than `min_count` are present. On short axes `np.nanmedian` is far slower."""
    count = np.count_nonzero(~np.isnan(values), axis=axis, keepdims=True)
    ordered = np.sort(values, axis)  # NaN goes last.
    lower = np.take_along_axis(ordered, np.maximum(count - 1, 0) // 2, axis)
    upper = np.take_along_axis(ordered, count // 2, axis)
    return np.where(count >= min_count, (lower + upper) / 2, np.nan).squeeze(axis)
