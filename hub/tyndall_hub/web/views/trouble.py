"""What is wrong with each node, in a few words."""

from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from tyndall_hub.store import alerts, exclusions
from tyndall_hub.store.alerts import AlertKind, StoredAlert
from tyndall_hub.store.nodes import Node
from tyndall_shared.flags import Flag

# A node with several alerts is labelled by the first here.
LABELS = {
    AlertKind.SILENT: "Silent",
    AlertKind.STUCK: "Stuck",
    AlertKind.DRIFT: "Drifting",
    AlertKind.FAULT: "Fault",
}
FLAG_LABELS = {
    Flag.UNCALIBRATED: "Uncalibrated",
    Flag.SUPPRESSED_SPIKE: "May read low",
    Flag.ABOVE_SENSOR_RANGE: "May read low",
}


@dataclass(frozen=True)
class Trouble:
    label: str | None = None
    doubtful: bool = False
    retired: bool = False


def troubles(db: sa.Connection, known: Sequence[Node]) -> dict[int, Trouble]:
    """By each node's key."""
    out_of_service = exclusions.out_of_service(db)
    open_alerts: dict[int, list[StoredAlert]] = {}
    for alert in alerts.find(db, open_only=True):
        open_alerts.setdefault(alert.node, []).append(alert)
    found = {}
    for node in known:
        if period := out_of_service.get(node.key):
            found[node.key] = Trouble(period.state.capitalize(), True, period.state == "retired")
        elif stored_alerts := open_alerts.get(node.key):
            kinds = {alert.kind for alert in stored_alerts}
            label = next(label for kind, label in LABELS.items() if kind in kinds)
            found[node.key] = Trouble(label, any(map(_may_hide_bad_air, stored_alerts)))
        else:
            found[node.key] = Trouble(_reported_by_node(node))
    return found


def _may_hide_bad_air(alert: StoredAlert) -> bool:
    """A node that reads above its neighbours keeps its warning, as its air may really be worse."""
    return alert.in_doubt


def _reported_by_node(node: Node) -> str | None:
    """What the node itself says, which is known before any alert is raised."""
    if node.online is False:
        return "Offline"
    if node.health and node.health["problems"]:
        return "Fault"
    flags = node.state["flags"] if node.state else ()
    return next((label for flag, label in FLAG_LABELS.items() if flag in flags), None)
