"""What the nodes say now: one that is no longer heard, and one that names a fault."""

from datetime import datetime

import msgspec
import sqlalchemy as sa

from tyndall_hub.store import alerts, current, exclusions, nodes, source_status, statements
from tyndall_hub.store.alerts import AlertKind, Fault, StoredAlert
from tyndall_hub.store.nodes import Node
from tyndall_hub.store.statements import Action
from tyndall_shared.flags import Flag
from tyndall_shared.hours import HOUR_S
from tyndall_shared.text import printable

# A fault must stay away for this long, so that one which comes and goes is one alert.
FAULT_CLEAR_S = HOUR_S // 2
MAX_PROBLEMS, MAX_PROBLEM_CHARACTERS = 10, 300
CALIBRATION = "calibration model"
SYNTHETIC_PROBLEM = "it was fitted to made-up data; install one fitted to real air, or `builtin`"


def check_nodes(db: sa.Connection, now_s: int, silent_s: int) -> None:
    still_open = {(each.node, each.kind): each for each in alerts.find(db, open_only=True)}
    sources, readings = source_status.every(db, now_s), current.every(db)
    # A node whose source has been removed from the settings is silent, once the hub hears others.
    hub_since_s = min((each.since_s for each in sources.values() if each.listening), default=None)
    resumed_s = {
        said.node: said.made_s for said in statements.in_force(db, Action.RESUME, Action.ACCEPT)
    }
    out_of_service, changed = exclusions.out_of_service(db), []
    for node in (each for each in nodes.every(db) if not each.imported):
        silence, fault = (
            still_open.get((node.key, k)) for k in (AlertKind.SILENT, AlertKind.FAULT)
        )
        if node.key in out_of_service:
            changed += [_cleared(each, now_s) for each in (silence, fault) if each]
            continue
        since_s = hub_since_s
        if source := sources.get(node.source):
            since_s = source.since_s if source.listening else None
        expected_s = None if since_s is None else max(since_s, resumed_s.get(node.key, 0))
        changed += _check_silence(node, silence, now_s, silent_s, expected_s)
        flags = readings[node.key].flags.split() if node.key in readings else []
        changed += _check_faults(node, flags, fault, now_s)
    alerts.save(db, changed)


def _check_silence(
    node: Node, alert: StoredAlert | None, now_s: int, silent_s: int, expected_s: int | None
) -> list[StoredAlert]:
    """`expected_s` is since when the hub could have heard it, or None while it cannot."""
    heard_s = node.heard_s or (node.last_hour_s + HOUR_S if node.last_hour_s else None)
    if alert:
        return [_cleared(alert, min(heard_s, now_s))] if heard_s and heard_s > alert.since_s else []
    if not heard_s and node.health:  # From a retained message.
        heard_s = int(datetime.fromisoformat(node.health.time).timestamp())
    if heard_s is None or expected_s is None:
        return []
    due_s = heard_s + (node.interval_s or 0) + (node.delay_s or 0)
    if now_s < max(due_s, expected_s) + silent_s:
        return []
    return [StoredAlert(node.key, AlertKind.SILENT, heard_s, now_s)]


def _check_faults(
    node: Node, flags: list[str], alert: StoredAlert | None, now_s: int
) -> list[StoredAlert]:
    """Only a fault of the particle sensor or of the calibration puts the values in doubt.

    An alert ends when that changes, so that the doubt covers the right hours.
    """
    reported, sensor = node.problems, node.health.particle_sensor if node.health else None
    in_doubt = sensor is not None and sensor.part in reported
    problems = {_plain(part): _plain(reported[part]) for part in list(reported)[:MAX_PROBLEMS]}
    if Flag.SYNTHETIC_MODEL in flags and not node.simulated:
        problems[CALIBRATION], in_doubt = SYNTHETIC_PROBLEM, True
    details, changed = Fault(problems, now_s), []
    if alert and isinstance(alert.details, Fault):
        if problems and in_doubt == alert.in_doubt:
            return [msgspec.structs.replace(alert, details=details)]
        if not in_doubt and now_s - alert.details.seen_s < FAULT_CLEAR_S:
            return []
        changed.append(_cleared(alert, now_s))
    if problems:
        changed.append(
            StoredAlert(node.key, AlertKind.FAULT, now_s, now_s, None, in_doubt, details)
        )
    return changed


def _cleared(alert: StoredAlert, time_s: int) -> StoredAlert:
    return msgspec.structs.replace(alert, cleared_s=max(time_s, alert.raised_s))


def _plain(text: str) -> str:
    return printable(text[:MAX_PROBLEM_CHARACTERS])
