"""Which neighbours a node is judged against."""

from collections.abc import Sequence

import numpy as np

from tyndall_hub.medians import median
from tyndall_hub.neighbours import Neighbours, find_neighbours
from tyndall_hub.store.nodes import Node
from tyndall_shared.arrays import Doubles

# Of the nearest `CANDIDATES`, the first `NEIGHBOURS` that have values are used.
CANDIDATES, NEIGHBOURS = 20, 8
# With fewer, one bad neighbour could decide the median.
MIN_NEIGHBOURS = 3
MAX_DISTANCE_KM = 50


def find_candidates(subjects: Sequence[Node], network: Sequence[Node]) -> Neighbours:
    return find_neighbours(subjects, network, CANDIDATES, MAX_DISTANCE_KM)


def neighbours_median(values: Doubles) -> Doubles:
    """Of [hour, candidate]: each hour's median over the nearest that have a value."""
    if not values.shape[1]:
        return np.full(len(values), np.nan)
    return median(np.where(np.isfinite(values).cumsum(axis=1) <= NEIGHBOURS, values, np.nan), 1)
