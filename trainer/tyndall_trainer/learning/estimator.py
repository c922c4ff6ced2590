"""A fitted model before it is exported."""

from collections.abc import Callable, Sequence

import numpy as np

from tyndall_shared.arrays import Floats
from tyndall_tables.windows import Windows
from tyndall_trainer.learning.backend import Tensor, tf

# Years of windows at once would need gigabytes for the values in between.
CHUNK = 8192

# From a model file's `window` and `time` to concentrations [µg/m³], none of them negative.
Estimator = Callable[[Tensor, Tensor], Tensor]


def features(
    function: Callable[[Tensor, Tensor], Sequence[Tensor]], windows: Windows
) -> list[Floats]:
    """Each result of a graph function of `window` and `time`, for all the windows."""
    chunks = (windows[first : first + CHUNK] for first in range(0, len(windows), CHUNK))
    parts = [function(*map(tf.constant, chunk.inputs.values())) for chunk in chunks]
    return [np.concatenate(part) for part in zip(*parts, strict=True)]


def estimates(estimator: Estimator, windows: Windows) -> Floats:
    return features(lambda window, time: [estimator(window, time)], windows)[0]
