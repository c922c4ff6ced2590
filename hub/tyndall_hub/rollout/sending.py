"""Signing and publishing orders. Each says outright which model a node is to run.

A roll-back is therefore an order like any other, for the earlier file under a higher number.
"""

import hashlib
import time
from collections.abc import Sequence

import msgspec

from tyndall_hub.rollout.session import OperatorSession
from tyndall_hub.rollout.tracking import NodeRollout, outcome, status
from tyndall_hub.store import Store, collector_status, exclusions, nodes, rollouts
from tyndall_hub.store.rollouts import SentOrder, Target
from tyndall_shared.broker import MqttSettings
from tyndall_shared.errors import TyndallError
from tyndall_shared.model_card import Kind
from tyndall_shared.rollout import Order, SignedOrder, file_topic, order_topic
from tyndall_shared.text import printable


def send(
    store: Store,
    broker: MqttSettings,
    content: bytes,
    node_ids: Sequence[str] | None,
    private_key: str,
    wait_s: float = 0,
) -> list[NodeRollout]:
    """Send a model file to those nodes, or to all that are not retired.

    It waits up to `wait_s` for the replies of those that are online.
    """
    from tyndall_shared.runner import Model  # `serve` may have no other use for ONNX Runtime.

    card, sha256 = Model(content).card, hashlib.sha256(content).hexdigest()
    with OperatorSession(broker) as session:
        wanted: dict[Target, str | None] = {
            (node, card.kind): sha256 for node in _recipients(store, session, node_ids)
        }
        _save_replies(store, session)
        with store.write() as db:
            rollouts.save_file(db, sha256, printable(card.name), content)
            replies = rollouts.last_replies(db)
            # A roll-back skips a model that was refused, and one that is only being sent again.
            superseded = {
                target: order
                for target, (*_, order) in rollouts.histories(db).items()
                if order.sha256 == sha256 or outcome(order, replies.get(target))[0] == "refused"
            }
        return _order(store, session, wanted, superseded, private_key, wait_s, standing=True)


def roll_back(
    store: Store,
    broker: MqttSettings,
    kind: Kind,
    node_ids: Sequence[str] | None,
    private_key: str,
    wait_s: float = 0,
) -> list[NodeRollout]:
    """Undo the last roll-out of that kind, or those nodes' last. Doing so again goes further back.

    A node that has had no earlier one returns to the model that it had of its own.
    """
    with store.read() as db:
        histories = {key: steps for key, steps in rollouts.histories(db).items() if key[1] == kind}
    if not histories:
        raise TyndallError(f"this store knows of no {kind} roll-out to undo")
    with OperatorSession(broker) as session:
        if node_ids is None:
            last = max(steps[-1].sequence for steps in histories.values())
            targets = [key for key, steps in histories.items() if steps[-1].sequence == last]
        else:
            targets = [(node, kind) for node in _recipients(store, session, node_ids)]
        if untouched := [node for node, _ in targets if (node, kind) not in histories]:
            raise TyndallError(f"{untouched[0]} has had no {kind} roll-out to undo")
        wanted = {key: histories[key][-2].sha256 if histories[key][1:] else None for key in targets}
        undone = {key: histories[key][-1] for key in targets}
        return _order(store, session, wanted, undone, private_key, wait_s, standing=False)


def refresh(store: Store, broker: MqttSettings) -> None:
    """Fetch the replies that came while no hub was listening, if any are awaited."""
    with store.read() as db:
        if collector_status.is_connected(db, time.time()):
            return
    if all(each.state == "installed" for each in status(store)):
        return
    with OperatorSession(broker) as session:
        _save_replies(store, session)


def _recipients(
    store: Store, session: OperatorSession, node_ids: Sequence[str] | None
) -> list[str]:
    """Their ids in topics. The broker may know nodes that the store does not."""
    with store.read() as db:
        known, retired_keys = nodes.every(db), exclusions.retired(db)
        ordered = {node for node, _ in rollouts.latest(db)}
        store_ids = nodes.ids_by_mqtt_id(db)
    addresses = {node: node for node in (*session.online, *ordered, *store_ids)}
    addresses |= {node.id: node.mqtt_id for node in known if node.mqtt_id}
    if node_ids is not None:
        if unknown := [each for each in node_ids if each not in addresses]:
            raise TyndallError(f"neither the store nor the broker has heard a node {unknown[0]!r}")
        return sorted({addresses[each] for each in node_ids})
    retired = {n.id for n in known if n.key in retired_keys}
    if found := {node for node in addresses.values() if store_ids.get(node, node) not in retired}:
        return sorted(found)
    raise TyndallError("neither the store nor the broker has heard any node")


def _order(
    store: Store,
    session: OperatorSession,
    wanted: dict[Target, str | None],
    superseded: dict[Target, SentOrder],
    private_key: str,
    wait_s: float,
    standing: bool,
) -> list[NodeRollout]:
    """Publish the files and then the orders, and record those that the broker took."""
    with store.read() as db:
        before, ids = rollouts.latest(db), nodes.ids_by_mqtt_id(db)
        files = {
            file_topic(sha): rollouts.file_content(db, sha) for sha in {*wanted.values()} if sha
        }
    now = time.time()
    # From the clock, so that it still rises after a store is lost. A reply has no say in it: a
    # forged one could use the numbers up.
    sequence = max([int(now * 1000), *(order.sequence + 1 for order in before.values())])
    orders = {}
    for (node, kind), sha256 in wanted.items():
        order = Order(node=node, kind=kind, sequence=sequence, sha256=sha256)
        message = msgspec.json.encode(SignedOrder.sign(order, private_key)).decode()
        sent = SentOrder(node, kind, sequence, sha256, int(now), message, standing)
        orders[order_topic(node, kind)] = sent

    _raise_if_refused(session.retain(files))
    refused = session.retain({topic: order.message.encode() for topic, order in orders.items()})
    taken = {order.target: order for topic, order in orders.items() if topic not in refused}
    ended = [order._replace(standing=False) for key, order in superseded.items() if key in taken]
    with store.write() as db:
        rollouts.save_orders(db, [*ended, *taken.values()])
    _raise_if_refused(refused)
    obsolete = {each.sha256 for each in before.values()}
    obsolete -= {each.sha256 for each in (before | taken).values()}
    session.retain({file_topic(sha256): b"" for sha256 in obsolete if sha256})

    expected = [order for order in taken.values() if session.online.get(order.node)]
    session.wait(
        lambda: all(outcome(o, session.replies.get(o.target))[0] != "waiting" for o in expected),
        wait_s,
    )
    _save_replies(store, session)
    shown = {(ids.get(node, node), kind) for node, kind in taken}
    return [each for each in status(store) if (each.node, each.kind) in shown]


def _raise_if_refused(refused: dict[str, str]) -> None:
    if refused:
        topic, reason = next(iter(refused.items()))
        raise TyndallError(
            f"the broker refuses {topic} ({reason}): log in as a user who may write there"
        )


def _save_replies(store: Store, session: OperatorSession) -> None:
    with store.write() as db:
        rollouts.save_replies(db, session.replies)
