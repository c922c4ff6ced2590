"""Who has which model, and the part that `serve` plays without the key."""

from contextlib import suppress
from typing import Literal, NamedTuple, get_args

import msgspec
import sqlalchemy as sa

from tyndall_hub.store import Store, StoreError, nodes, rollouts
from tyndall_hub.store.rollouts import SentOrder
from tyndall_shared.model_card import Kind
from tyndall_shared.rollout import Reply, file_topic, order_topic
from tyndall_shared.text import printable
from tyndall_shared.topics import Publish

RolloutState = Literal["waiting", "installed", "refused"]
KINDS: dict[str, Kind] = {kind: kind for kind in get_args(Kind)}
MODEL_ID_DIGITS = 12


class NodeRollout(NamedTuple):
    """`model` and `name` are None where the node was told to return to a model of its own."""

    node: str
    kind: Kind
    model: str | None
    name: str | None
    state: RolloutState
    reason: str | None
    sent: int


def status(store: Store) -> list[NodeRollout]:
    """Each node's newest order of each kind, by node."""
    with store.read() as db:
        orders, replies = rollouts.latest(db), rollouts.last_replies(db)
        names, ids = rollouts.file_names(db), nodes.ids_by_mqtt_id(db)
    return [
        NodeRollout(
            ids.get(order.node, order.node),
            order.kind,
            order.sha256 and order.sha256[:MODEL_ID_DIGITS],
            order.sha256 and printable(names[order.sha256]),
            *outcome(order, replies.get(target)),
            order.sent_s,
        )
        for target, order in sorted(orders.items())
    ]


def outcome(order: SentOrder, reply: Reply | None) -> tuple[RolloutState, str | None]:
    if reply and (reply.sequence, reply.sha256) == (order.sequence, order.sha256):
        return "installed", None
    if reply and reply.refused and reply.refused.sequence == order.sequence:
        return "refused", printable(reply.refused.reason)
    if reply and reply.sequence > order.sequence:
        return "refused", "it has carried out a later order, which this store does not know"
    return "waiting", None


def record_reply(db: sa.Connection, node: str, name: str, payload: bytes) -> None:
    """`node` is its id in topics, and `name` the rest of the topic."""
    kind = KINDS[name.rpartition("/")[2]]
    rollouts.save_replies(db, {(node, kind): msgspec.json.decode(payload, type=Reply)})


def on_connect(store: Store, publish: Publish) -> None:
    """Publish the orders that are not carried out yet, which a restarted broker may have lost."""
    with suppress(StoreError), store.read() as db:
        replies = rollouts.last_replies(db)
        unfinished = [
            order
            for target, order in rollouts.latest(db).items()
            if outcome(order, replies.get(target))[0] != "installed"
        ]
        for sha256 in {order.sha256 for order in unfinished if order.sha256}:
            publish(file_topic(sha256), rollouts.file_content(db, sha256), True)
        for order in unfinished:
            publish(order_topic(order.node, order.kind), order.message.encode(), True)
