"""An alert as the operator reads it."""

from typing import Any

from tyndall_hub.alerts.drift import RECENT_DAYS
from tyndall_hub.languages import N_
from tyndall_hub.store.alerts import (
    AlertKind,
    Departure,
    DescribedAlert,
    Drift,
    Fault,
    OutOfRange,
    Silence,
    StoredAlert,
    Stuck,
)
from tyndall_hub.store.nodes import TYNDALL, Node
from tyndall_hub.store.source_status import SourceStatus
from tyndall_shared.hours import stamp
from tyndall_shared.stuck import PEGGED_PM25

# The kind of the one alert that is about a source, and not a node.
SOURCE = "source"
TITLES: dict[str, str] = {
    AlertKind.SILENT: N_("Gone silent"),
    AlertKind.STUCK: N_("Stuck on one value"),
    AlertKind.OUT_OF_RANGE: N_("Reading beyond its range"),
    AlertKind.FAULT: N_("Reporting a fault"),
    AlertKind.DRIFT: N_("Drifting from its neighbours"),
    AlertKind.SHARED_DRIFT: N_("Drifting from a station, with its neighbours"),
    AlertKind.GAIN: N_("Needs too large a correction"),
    AlertKind.AGREEMENT: N_("No longer follows its neighbours"),
    SOURCE: N_("A source cannot be heard"),
}
# Of `alerts.csv`, and of the payload on MQTT.
COLUMNS = ("node", "kind", "raised", "cleared", "since", "seen", "advice")

_READS_LOW = (
    "Clean its inlet and check its fan. If it stays low, recalibrate it or replace the sensor, "
    "and run tyndall-hub resume. If it was moved, say so with tyndall-hub move."
)
_READS_HIGH = (
    "Look for a new source nearby: the air there may really be worse, so it stays on the map. If "
    "there is one, run tyndall-hub resume. If not, clean the sensor of insects and dust, and take "
    "its bad hours out with tyndall-hub exclude."
)


def describe(alert: StoredAlert, node: Node) -> DescribedAlert:
    times = alert.since_s, alert.raised_s, alert.cleared_s
    texts = _seen_and_advice(alert, node)
    return DescribedAlert(node.id, alert.kind.value, *times, *texts, alert.in_doubt)


def describe_source(source: SourceStatus, raised_s: int) -> DescribedAlert:
    seen = f"The hub hears nothing through it: {source.problem or 'the cause is unknown'}."
    advice = "None of its nodes is called silent meanwhile."
    return DescribedAlert(source.name, SOURCE, source.since_s, raised_s, None, seen, advice)


def fields(alert: DescribedAlert) -> dict[str, Any]:
    """Its `COLUMNS`, with the times in ISO 8601."""
    values = (getattr(alert, name) for name in COLUMNS)
    return {
        name: stamp(value) if isinstance(value, int) else value
        for name, value in zip(COLUMNS, values, strict=True)
    }


def _seen_and_advice(alert: StoredAlert, node: Node) -> tuple[str, str]:
    match alert.details:
        case Silence() if node.imported:
            return (
                "Its hours stop, while those of other imported nodes go on.",
                "Import its later hours, or retire it if it has closed.",
            )
        case Silence() if node.role == "reference":
            return (
                "Its provider has published no new hours.",
                "The provider may be servicing it. Retire it if it has closed.",
            )
        case Silence():
            resends = " Hours that it measures meanwhile will follow." * (node.source == TYNDALL)
            return "The hub stopped hearing from it.", f"Check its power and its network.{resends}"
        case Stuck(value):
            how_long = "hour after hour" if value >= PEGGED_PM25 else "in every hour for over a day"
            return f"It read exactly {value:g} µg/m³ {how_long}.", (
                "Tell the agency that runs it."
                if node.role == "reference"
                else "Switch it off and on. If the value stays, check the sensor's fan, inlet and "
                "cable, or replace the sensor."
            )
        case OutOfRange(value):
            return (
                f"For hours it read beyond its range, up to {value:,.0f} µg/m³, and its neighbours "
                "saw nothing like it.",
                "Make sure that nothing is burning there; if it is, run tyndall-hub resume. If "
                "not, look for insects or water in the sensor, or replace it.",
            )
        case Fault(problems):
            named = "; ".join(f"{part}: {text}" for part, text in problems.items())
            doctor = ", or run tyndall-node doctor on it" * (node.source == TYNDALL)
            return f"It reports a fault. {named}", f"Follow its message{doctor}."
        case Drift():
            return _describe_drift(alert.kind, alert.details)
        case Departure(value, usual) if alert.kind == AlertKind.GAIN:
            seen = f"To match the stations, it must now be multiplied by {value:.2f}"
            return f"{seen} and not {usual:.2f}.", _READS_LOW if value > usual else _READS_HIGH
        case Departure(value, usual):
            return (
                f"Its correlation with its neighbours has fallen from {usual:.2f} to {value:.2f}.",
                "Look for a strong source nearby, and check that it still stands outdoors. If "
                "neither explains it, its sensor may be failing: clean it or replace it.",
            )


def _describe_drift(kind: AlertKind, drift: Drift) -> tuple[str, str]:
    read = f"For {RECENT_DAYS} days it read {drift.factor:.0%} of what"
    if kind == AlertKind.SHARED_DRIFT:
        return (
            f"{read} the nearest stations imply, and the sensors around it moved the same way.",
            "The season's particles may have changed, or the sensors may have aged. Have the "
            "stations correct them with tyndall-hub calibrate stations, or co-locate one again. If "
            "the air has changed only at the station, run tyndall-hub resume.",
        )
    if drift.usual is None:
        return (
            f"For weeks it has read far below its neighbours, now at {drift.factor:.0%} of them.",
            "Clean its inlet, check its fan and that it stands outdoors, or replace the sensor. If "
            "its air really is that much cleaner, run tyndall-hub resume with --accept.",
        )
    return f"{read} its neighbours imply.", _READS_LOW if drift.factor < 1 else _READS_HIGH
