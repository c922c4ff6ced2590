"""Trouble that shows in what a node says now, or in its saying nothing."""

from collections.abc import Sequence
from datetime import datetime

import sqlalchemy as sa

from tyndall_hub.store import alerts, collector_status, maintenance, notes
from tyndall_hub.store.alerts import Episode, Kind
from tyndall_hub.store.nodes import Node
from tyndall_shared.flags import Flag
from tyndall_shared.hours import HOUR_S
from tyndall_shared.text import printable

# With longer between two checks, the hub itself was down.
MAX_CHECK_GAP_S = 40 * 60
# A fault must stay away for this long, so that one which comes and goes is one alert.
FAULT_CLEAR_S = HOUR_S // 2
# The part of a node whose faults spoil its values. Without the others, its flags and interval tell.
SENSOR = "sps30"
SYNTHETIC_PROBLEM = "it was fitted to made-up data; install one fitted to real air, or `builtin`"
MAX_PROBLEMS, MAX_PROBLEM_CHARACTERS = 10, 300


def check_imported(db: sa.Connection, network: Sequence[Node], silent_s: int) -> None:
    """Imports are never up to date, so a site is silent only if others' hours go on without it."""
    imported = [node for node in network if node.kind != "node" and not node.simulated]
    ends = {node.key: node.last_hour_s + HOUR_S for node in imported if node.last_hour_s}
    silent = {each.node for each in alerts.find(db, kind=Kind.SILENT, open_only=True)}
    resumed = maintenance.resumed(db)
    newest_s = max(ends.values(), default=0)
    found = []
    for key, since_s in ends.items():
        if key in silent or (resumed_s := resumed.get(key, 0)) is None:
            continue
        if (raised_s := max(since_s, resumed_s) + silent_s) <= newest_s:
            found.append(Episode(key, Kind.SILENT, since_s, raised_s))
    alerts.save(db, found)


def check_nodes(
    db: sa.Connection, network: Sequence[Node], now_s: int, silent_s: int, listening_s: int
) -> None:
    current = {(each.node, each.kind): each for each in alerts.find(db, open_only=True)}
    resumed = maintenance.resumed(db)
    changed = []
    for node in network:
        if node.kind == "node" and (resumed_s := resumed.get(node.key, 0)) is not None:
            due_s = max(listening_s, resumed_s) + silent_s
            changed += _silence(node, current.get((node.key, Kind.SILENT)), now_s, silent_s, due_s)
            changed += _fault(node, current.get((node.key, Kind.FAULT)), now_s)
    alerts.save(db, changed)


def listening_since(db: sa.Connection, now_s: int) -> int:
    """While the hub or its broker is away, every node is quiet and none is to blame."""
    last = notes.get(db, "listening", {"since_s": 0, "checked_s": now_s})
    connected = collector_status.get(db).get("connected", True)
    unbroken = connected and now_s - last["checked_s"] <= MAX_CHECK_GAP_S
    since_s = last["since_s"] if unbroken else now_s
    notes.put(db, "listening", {"since_s": since_s, "checked_s": now_s})
    return int(since_s)


def _silence(
    node: Node, current: Episode | None, now_s: int, silent_s: int, due_s: int
) -> list[Episode]:
    heard_s = node.heard_s or (node.last_hour_s + HOUR_S if node.last_hour_s else None)
    if current and heard_s and heard_s > current.since_s:
        current.cleared_s = max(min(heard_s, now_s), current.raised_s)
        return [current]
    # A node known only from a retained message was last heard when it wrote that.
    heard_s = heard_s or _written_s(node)
    if not current and heard_s and now_s >= max(heard_s + silent_s, due_s):
        return [Episode(node.key, Kind.SILENT, heard_s, now_s)]
    return []


def _written_s(node: Node) -> int | None:
    return int(datetime.fromisoformat(node.health["time"]).timestamp()) if node.health else None


def _fault(node: Node, current: Episode | None, now_s: int) -> list[Episode]:
    reported = list((node.health or {}).get("problems", {}).items())[:MAX_PROBLEMS]
    synthetic = not node.simulated and Flag.SYNTHETIC_MODEL in (node.state or {}).get("flags", ())
    if synthetic:
        reported.append(("calibration model", SYNTHETIC_PROBLEM))
    if problems := {_plain(part): _plain(problem) for part, problem in reported}:
        episode = current or Episode(node.key, Kind.FAULT, now_s, now_s)
        episode.details = {"problems": problems, "seen_s": now_s}
        episode.spoils |= synthetic or any(part.lower() == SENSOR for part in problems)
        return [episode]
    if current and now_s - current.details["seen_s"] >= FAULT_CLEAR_S:
        current.cleared_s = now_s
        return [current]
    return []


def _plain(text: str) -> str:
    return printable(text[:MAX_PROBLEM_CHARACTERS])
