"""Each node's nearest others, for alerts and forecasts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from tyndall_hub.geography import Indices, nearest, points_of
from tyndall_hub.store.nodes import Node
from tyndall_shared.arrays import Doubles


class Neighbours(NamedTuple):
    """For each of `nodes`, a row of others, nearest first. An infinite distance marks none."""

    nodes: Indices
    keys: Indices
    distance_km: Doubles

    def of(self, row: int) -> list[int]:
        return list(self.keys[row, np.isfinite(self.distance_km[row])].tolist())


def find_neighbours(
    subjects: Sequence[Node], network: Sequence[Node], count: int, max_distance_km: float
) -> Neighbours:
    """Real and simulated nodes are never each other's. A node with no place has none."""
    nodes = np.array([node.key for node in subjects])
    keys = np.repeat(nodes[:, None], count, axis=1)
    distance_km = np.full(keys.shape, np.inf)
    for simulated in (False, True):
        own, others = (
            [node for node in group if node.simulated == simulated and node.latitude is not None]
            for group in (subjects, network)
        )
        if own and others:
            own_keys, other_keys = (pd.Index([node.key for node in each]) for each in (own, others))
            themselves = other_keys.get_indexer(own_keys)
            index, found_km = nearest(points_of(others), points_of(own), count, skip=themselves)
            rows, near = np.isin(nodes, own_keys), found_km <= max_distance_km
            keys[rows] = np.where(near, other_keys.to_numpy()[index], keys[rows])
            distance_km[rows] = np.where(near, found_km, np.inf)
    return Neighbours(nodes, keys, distance_km)
