"""An alert as people read it."""

from typing import NamedTuple

from tyndall_hub.alerts.drift import RECENT_DAYS
from tyndall_hub.store.alerts import AlertKind, StoredAlert
from tyndall_hub.store.nodes import Node


class DescribedAlert(NamedTuple):
    """`node` is its id. The trouble began at `since` and was noticed at `raised` [Unix s]."""

    node: str
    kind: str
    since: int
    raised: int
    cleared: int | None
    seen: str
    advice: str


def describe(alert: StoredAlert, node: Node) -> DescribedAlert:
    times = alert.since_s, alert.raised_s, alert.cleared_s
    return DescribedAlert(node.id, alert.kind.value, *times, *_seen_and_advice(alert, node))


def _seen_and_advice(alert: StoredAlert, node: Node) -> tuple[str, str]:
    details = alert.details
    match alert.kind:
        case AlertKind.SILENT if not node.imported:
            return (
                "The hub stopped hearing from this node.",
                "Check its power and its network. Hours that it measures meanwhile will follow.",
            )
        case AlertKind.SILENT:
            return (
                "This site's hours stop, while those of other imported sites go on.",
                "Import its later hours, or retire it if it has closed.",
            )
        case AlertKind.STUCK:
            return (
                f"Its sensor read exactly {details['value']:g} µg/m³ in every hour for over a day.",
                "Switch it off and on. If the value stays, check the sensor's fan and cable, or "
                "replace the sensor.",
            )
        case AlertKind.FAULT:
            problems = "; ".join(f"{part}: {text}" for part, text in details["problems"].items())
            return (
                f"It reports a fault. {problems}",
                "Follow its message, or run tyndall-node doctor on it.",
            )
        case AlertKind.DRIFT:
            return _describe_drift(details["factor"], "usual" in details)


def _describe_drift(factor: float, moved: bool) -> tuple[str, str]:
    if not moved:
        return (
            f"For weeks it has read far below its neighbours, lately at {factor:.0%} of them.",
            "Clean its inlet, check its fan and that it stands outdoors, or replace the sensor. If "
            "its air really is that much cleaner, run tyndall-hub resume with --accept.",
        )
    seen = f"For {RECENT_DAYS} days it read {factor:.0%} of what its neighbours imply."
    if factor < 1:
        return seen, (
            "Clean its inlet and check its fan. If it stays low, recalibrate it or replace the "
            "sensor. If it was moved, run tyndall-hub resume."
        )
    return seen, (
        "Look for a new source nearby: the air there may really be worse. If there is one, run "
        "tyndall-hub resume. If not, clean the sensor of insects and dust, or recalibrate it."
    )
