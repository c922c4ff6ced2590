"""Silence: a node that is no longer heard, or an imported site whose hours stop."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np
import sqlalchemy as sa

from tyndall_hub.alerts import service
from tyndall_hub.geography import Indices
from tyndall_hub.store import alerts, collector_status, notes
from tyndall_hub.store.alerts import AlertKind, StoredAlert
from tyndall_hub.store.nodes import Node
from tyndall_shared.arrays import Doubles
from tyndall_shared.hours import HOUR_S

# With longer between two checks, the hub itself was down.
MAX_CHECK_GAP_S = 40 * 60


def check_imported(db: sa.Connection, network: Sequence[Node], silent_s: int) -> None:
    """Imports are never up to date, so a site is silent only if others' hours go on without it."""
    imported = [node for node in network if node.imported and not node.simulated]
    ends = {node.key: node.last_hour_s + HOUR_S for node in imported if node.last_hour_s}
    silent = {each.node for each in alerts.find(db, kind=AlertKind.SILENT, open_only=True)}
    resumed = service.resumed(db)
    newest_s = max(ends.values(), default=0)
    found = []
    for key, since_s in ends.items():
        if key in silent or (resumed_s := resumed.get(key, 0)) is None:
            continue
        if (raised_s := max(since_s, resumed_s) + silent_s) <= newest_s:
            found.append(StoredAlert(key, AlertKind.SILENT, since_s, raised_s))
    alerts.save(db, found)


def listening_since(db: sa.Connection, now_s: int) -> int:
    """While the hub or its broker is away, every node is quiet and none is to blame."""
    last = notes.get(db, "listening", {"since_s": 0, "checked_s": now_s})
    connected = collector_status.get(db).get("connected", True)
    unbroken = connected and now_s - last["checked_s"] <= MAX_CHECK_GAP_S
    since_s = last["since_s"] if unbroken else now_s
    notes.put(db, "listening", {"since_s": since_s, "checked_s": now_s})
    return int(since_s)


def check_node(
    node: Node, current: StoredAlert | None, now_s: int, silent_s: int, due_s: int
) -> list[StoredAlert]:
    """The alert that arises or clears now. None arises before `due_s`."""
    heard_s = node.heard_s or (node.last_hour_s + HOUR_S if node.last_hour_s else None)
    if current and heard_s and heard_s > current.since_s:
        current.cleared_s = max(min(heard_s, now_s), current.raised_s)
        return [current]
    # A node known only from a retained message was last heard when it wrote that.
    heard_s = heard_s or _written_s(node)
    if not current and heard_s and now_s >= max(heard_s + silent_s, due_s):
        return [StoredAlert(node.key, AlertKind.SILENT, heard_s, now_s)]
    return []


def _written_s(node: Node) -> int | None:
    return int(datetime.fromisoformat(node.health["time"]).timestamp()) if node.health else None


def find_gaps(
    key: int,
    times_s: Indices,
    values: Doubles,
    silent_s: int,
    start_s: int,
    current: StoredAlert | None,
) -> list[StoredAlert]:
    """The alerts that arise or clear from `start_s` on in an imported site's hours."""
    reported, found = times_s[np.isfinite(values)], []
    if current:
        if not (later := reported[reported >= start_s]).size:
            return []
        current.cleared_s = max(int(later[0]), current.raised_s)
        reported = later
        found.append(current)
    ends, starts = reported + HOUR_S, np.append(reported[1:], times_s[-1] + HOUR_S)
    for gap in np.flatnonzero((starts - ends >= silent_s) & (ends + silent_s > start_s)):
        since_s = int(ends[gap])
        cleared_s = int(starts[gap]) if gap < len(reported) - 1 else None
        found.append(StoredAlert(key, AlertKind.SILENT, since_s, since_s + silent_s, cleared_s))
    return found
