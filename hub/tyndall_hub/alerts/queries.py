"""Reading alerts, and the evidence for them."""

import numpy as np
import pandas as pd

from tyndall_hub.alerts.comparison import find_candidates, neighbours_median
from tyndall_hub.alerts.drift import OFFSET
from tyndall_hub.alerts.formatting import DescribedAlert, describe
from tyndall_hub.store import Store, alerts, doubts, hours, nodes
from tyndall_hub.store.alerts import AlertKind


def list_alerts(
    store: Store, node: str | None = None, open_only: bool = False, limit: int | None = 200
) -> list[DescribedAlert]:
    """Of the node with that id or of all, the newest first."""
    with store.read() as db:
        chosen = nodes.every(db) if node is None else [nodes.require(db, node)]
        key = None if node is None else chosen[0].key
        stored_alerts = alerts.find(db, key, open_only=open_only, limit=limit)
    by_key = {each.key: each for each in chosen}
    return [describe(each, by_key[each.node]) for each in stored_alerts if each.node in by_key]


def against_neighbours(store: Store, node: str, start_s: int, end_s: int) -> pd.DataFrame:
    """The node's `pm25` and what its neighbours have `implied`, by hour [Unix s].

    That is their median, each scaled by the node's ratio to it before a drift in that time, if any.
    """
    with store.read() as db:
        subject = nodes.require(db, node)
        keys = find_candidates([subject], nodes.every(db)).of(0)
        own = hours.wide(db, start_s, end_s, keys=[subject.key])[subject.key]
        others = doubts.trusted(db, start_s, end_s, keys).to_numpy()
        drifts = alerts.find(db, subject.key, AlertKind.DRIFT)
    for alert in drifts:
        overlaps = alert.since_s < end_s and (alert.cleared_s or end_s) > start_s
        if overlaps and (usual := alert.details.get("usual")):
            factors = np.exp([usual.get(str(key), np.nan) for key in keys])
            others = ((others + OFFSET) * factors - OFFSET).clip(min=0)
            break
    return pd.DataFrame({"pm25": own, "implied": neighbours_median(others)})
