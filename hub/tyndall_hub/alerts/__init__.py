"""Alerts for a node that is silent, stuck, reporting a fault, or drifting from its neighbours."""

from tyndall_hub.alerts.formatting import DescribedAlert
from tyndall_hub.alerts.job import catch_up, update
from tyndall_hub.alerts.queries import against_neighbours, list_alerts

__all__ = ["DescribedAlert", "against_neighbours", "catch_up", "list_alerts", "update"]
