"""Which nodes have the models that were rolled out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from tyndall_hub import rollout
from tyndall_hub.rollout.tracking import RolloutState
from tyndall_hub.store import Store, nodes
from tyndall_hub.web.views.base import View, utc_datetime
from tyndall_shared.model_card import Kind


class Delivery(View):
    """A node's newest order for one kind of model."""

    node: str
    name: str
    known: bool
    """False for a node that only the broker has heard."""
    kind: Kind
    model: str | None
    """Its id. Null where the node was told to return to a model of its own."""
    model_name: str | None
    state: RolloutState
    reason: str | None
    """Why it was refused."""
    sent: datetime


@dataclass(frozen=True)
class ModelProgress:
    """One model's deliveries, by state, with the last that was sent."""

    last: Delivery
    counts: Counter[RolloutState]


def deliveries(store: Store) -> list[Delivery]:
    with store.read() as db:
        names = {node.id: node.name for node in nodes.every(db)}
    return [
        Delivery(
            node=each.node,
            name=names.get(each.node, each.node),
            known=each.node in names,
            kind=each.kind,
            model=each.model,
            model_name=each.name,
            state=each.state,
            reason=each.reason,
            sent=utc_datetime(each.sent),
        )
        for each in rollout.status(store)
    ]


def progress(every: Sequence[Delivery]) -> list[ModelProgress]:
    """The newest roll-out first."""
    by_model: dict[tuple[Kind, str | None], ModelProgress] = {}
    for each in sorted(every, key=lambda each: each.sent, reverse=True):
        entry = by_model.setdefault((each.kind, each.model), ModelProgress(each, Counter()))
        entry.counts[each.state] += 1
    return list(by_model.values())
