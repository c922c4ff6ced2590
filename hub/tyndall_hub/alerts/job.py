"""Bringing the alerts up to date."""

import sqlalchemy as sa

from tyndall_hub.alerts import fault, notifications, scan, service, silence
from tyndall_hub.alerts.queries import list_alerts
from tyndall_hub.config.alerts import AlertSettings
from tyndall_hub.store import Store, alerts, checkpoints, exclusions, nodes
from tyndall_hub.store.alerts import AlertKind
from tyndall_shared.hours import HOUR_S
from tyndall_shared.topics import Publish

DEFAULTS = AlertSettings()
# After the hub was away, how long a node has to send the missed hours before it is judged without.
MAX_RECOVERY_S = 6 * HOUR_S


def catch_up(
    store: Store, now_s: int, settings: AlertSettings = DEFAULTS, recovering: bool = False
) -> None:
    """Raise and clear what the stored hours call for, each at the time when it could be known.

    No hour is examined twice. So while `recovering`, a node's record ends where it may have a gap.
    """
    with store.read() as db:
        network = nodes.every(db)
        complete = checkpoints.every(db) if recovering else {}
    until_s = {
        node.key: min(now_s, complete[node.key].end_s + HOUR_S) if node.key in complete else now_s
        for node in network
    }
    scan.examine(store, network, until_s, settings.silent_hours * HOUR_S)
    with store.write() as db:
        silence.check_imported(db, network, settings.silent_hours * HOUR_S)
        alerts.clear(db, exclusions.out_of_service(db), now_s)


def update(
    store: Store,
    now_s: int,
    settings: AlertSettings = DEFAULTS,
    publish: Publish | None = None,
) -> None:
    """A listening hub's job: catch up, check what the nodes say now, and announce the changes."""
    with store.write() as db:
        listening_s = silence.listening_since(db, now_s)
    catch_up(store, now_s, settings, recovering=now_s < listening_s + MAX_RECOVERY_S)
    with store.write() as db:
        _check_nodes(db, now_s, settings.silent_hours * HOUR_S, listening_s)
    current = list_alerts(store, open_only=True, limit=None)
    if publish:
        notifications.publish_changes(store, current, now_s, publish)
    if settings.notify_file:
        notifications.notify_changes(store, current, now_s, settings.notify_file)


def _check_nodes(db: sa.Connection, now_s: int, silent_s: int, listening_s: int) -> None:
    current = {(each.node, each.kind): each for each in alerts.find(db, open_only=True)}
    resumed = service.resumed(db)
    changed = []
    for node in nodes.every(db):
        if not node.imported and (resumed_s := resumed.get(node.key, 0)) is not None:
            due_s = max(listening_s, resumed_s) + silent_s
            changed += silence.check_node(
                node, current.get((node.key, AlertKind.SILENT)), now_s, silent_s, due_s
            )
            changed += fault.check_node(node, current.get((node.key, AlertKind.FAULT)), now_s)
    alerts.save(db, changed)
