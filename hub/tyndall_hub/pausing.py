"""Taking a node out of service and back. Meanwhile it has no alerts and is off the map."""

from tyndall_hub.store import Store, alerts, maintenance, nodes
from tyndall_hub.store.alerts import AlertKind
from tyndall_hub.store.maintenance import Downtime, DowntimeState
from tyndall_shared.errors import TyndallError

MAX_NOTE_CHARACTERS = 500


def take_out(
    store: Store,
    node_id: str,
    state: DowntimeState,
    note: str,
    now_s: int,
    since_s: int | None = None,
) -> None:
    if len(note) > MAX_NOTE_CHARACTERS or not note.isprintable():
        raise TyndallError(f"a note is one line of at most {MAX_NOTE_CHARACTERS} characters")
    if since_s is not None and since_s > now_s:
        raise TyndallError("a node cannot be taken out of service from a time in the future")
    with store.write() as db:
        key = nodes.require(db, node_id).key
        maintenance.add(
            db, Downtime(key, now_s if since_s is None else since_s, None, state, note), now_s
        )
        alerts.clear(db, [key], now_s)


def resume(store: Store, node_id: str, now_s: int, accept: bool = False) -> None:
    """Clear its alerts and learn afresh how it compares with its neighbours.

    With `accept`, a node that was found to read far below them may go on doing so.
    """
    with store.write() as db:
        key = nodes.require(db, node_id).key
        if accept:
            if not (drifts := alerts.find(db, key, AlertKind.DRIFT, limit=1)):
                raise TyndallError(f"{node_id} has had no drift alert, so there is none to accept")
            drifts[0].details["accepted"] = True
            alerts.save(db, drifts)
        if period := maintenance.current(db).get(key):
            maintenance.add(db, period._replace(end_s=now_s), now_s)
        else:
            maintenance.add(db, Downtime(key, now_s, now_s, "paused", ""), now_s)
        alerts.clear(db, [key], now_s)
