"""Alerts: telling the operator of a node that has gone wrong.

`scan` and `drift` work from the record alone, so their alerts are the same however it came about.
`live` works from what the nodes say now.
"""

from tyndall_hub.alerts import announcing, drift, live, scan
from tyndall_hub.alerts.queries import against_neighbours, list_alerts
from tyndall_hub.alerts.wording import TITLES
from tyndall_hub.config import AlertSettings
from tyndall_hub.store import Store
from tyndall_hub.store.alerts import DescribedAlert
from tyndall_shared.hours import HOUR_S

__all__ = ["TITLES", "DescribedAlert", "against_neighbours", "catch_up", "list_alerts", "update"]

DEFAULTS = AlertSettings()


def catch_up(store: Store, now_s: int, settings: AlertSettings = DEFAULTS) -> None:
    """Raise and clear what the published hours call for, each at the time when it showed."""
    scan.follow_changes(store, settings.silent_hours * HOUR_S)
    drift.judge_new_days(store, now_s)


def update(store: Store, now_s: int, settings: AlertSettings = DEFAULTS, mqtt: bool = True) -> None:
    """A running hub's job: catch up, check what the nodes say now, and announce the changes."""
    try:
        catch_up(store, now_s, settings)
    finally:  # Hours that cannot be read must not keep a silent or faulty node from being named.
        with store.write() as db:
            live.check_nodes(db, now_s, settings.silent_hours * HOUR_S)
            announcing.announce_changes(db, now_s, settings, mqtt)
