"""How the hub itself is doing, and which nodes are out of service."""

from datetime import datetime

from tyndall_hub import forecasts
from tyndall_hub.store import Store, collector_status, exclusions, nodes
from tyndall_hub.web.views.base import View, utc_datetime
from tyndall_hub.web.views.forecast import Score, score_of
from tyndall_hub.web.views.surface import error_in_words


class OutOfService(View):
    node: str
    name: str
    state: str
    since: datetime
    note: str


class Status(View):
    collecting: bool
    """The hub is connected to its broker."""
    dropped: dict[str, int]
    """How many messages were dropped, by reason."""
    nodes_with_gaps: int
    """How many nodes are being asked for hours that the hub lacks."""
    out_of_service: list[OutOfService]
    map_error: str
    """In words. Empty until the network's structure has been learned."""
    forecast_score: Score | None
    """Of all real nodes."""


def status(store: Store, now_s: float) -> Status:
    with store.read() as db:
        collector, collecting = collector_status.get(db), collector_status.is_connected(db, now_s)
        periods, known = exclusions.out_of_service(db), nodes.every(db)
        score = score_of(forecasts.score(db))
    return Status(
        collecting=collecting,
        dropped=collector.get("dropped", {}),
        nodes_with_gaps=collector.get("nodes_with_gaps", 0),
        out_of_service=[
            OutOfService(
                node=node.id,
                name=node.name,
                state=period.state,
                since=utc_datetime(period.start_s),
                note=period.reason,
            )
            for node in known
            if (period := periods.get(node.key))
        ],
        map_error=error_in_words(store, int(now_s)),
        forecast_score=score,
    )
