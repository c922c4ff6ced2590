"""The operator's short connection to the broker."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Self

import msgspec

from tyndall_hub.rollout.tracking import KINDS, Heard
from tyndall_shared.broker import MqttSettings
from tyndall_shared.errors import TyndallError
from tyndall_shared.link import (
    Answered,
    Connected,
    Link,
    Lost,
    Message,
    Received,
    Subscription,
    Unsubscription,
)
from tyndall_shared.payloads import Health
from tyndall_shared.rollout import Reply, reply_topic
from tyndall_shared.topics import NODE_ID, ONLINE, Topic


class OperatorSession:
    """Once entered, `heard` has what the broker retains, and follows the nodes."""

    def __init__(self, settings: MqttSettings) -> None:
        self.heard = Heard({}, {}, {})
        self._address = settings.address
        self._link = Link(settings, f"tyndall-rollout-{os.urandom(4).hex()}")
        self._can_retain = False
        self._refused: dict[str, str] = {}

    def __enter__(self) -> Self:
        self.wait(lambda: self._link.connected)
        # At QoS 1 a stock Mosquitto would drop all but 1,000 of the retained messages.
        for topic in (Topic.STATUS.of("+"), Topic.HEALTH.of("+"), reply_topic("+", "+")):
            self._link.send(Subscription(topic, qos=0))
            # MQTT marks no end of the retained messages, but they come before this is answered.
            self._link.send(Unsubscription("tyndall-rollout/nothing"))
            self.wait(lambda: not self._link.busy)
        return self

    def __exit__(self, *_: object) -> None:
        self._link.close()

    def retain(self, messages: dict[str, bytes]) -> dict[str, str]:
        """Publish payloads by topic. Returns why the broker refused those that it did."""
        if not self._can_retain:
            raise TyndallError(f"a roll-out needs retained messages at QoS 1 from {self._address}")
        self._refused = {}
        for topic, payload in messages.items():
            self._link.send(Message(topic, payload, retain=True))
        self.wait(lambda: not self._link.busy)
        return self._refused

    def wait(self, done: Callable[[], bool], timeout_s: float = float("inf")) -> None:
        """Raises if the broker cannot be reached, or stops answering."""
        deadline = time.monotonic() + timeout_s
        while not done() and time.monotonic() <= deadline:
            for event in self._link.poll(0.1, max_messages=1000):
                match event:
                    case Connected(limits=limits):
                        self._can_retain = bool(limits.retain and limits.qos)
                    case Answered(Message(topic=topic), str(refusal)):
                        self._refused[topic] = refusal
                    case Received():
                        with suppress(msgspec.DecodeError, ValueError, RecursionError):
                            self._hear(event.topic, event.payload)
                    case Lost():
                        raise TyndallError(str(self._link.problem))
            if self._link.unreachable:
                raise TyndallError(str(self._link.problem))

    def _hear(self, topic: str, payload: bytes) -> None:
        _, node, *rest = topic.split("/")
        if not NODE_ID.fullmatch(node) or not payload:
            return
        if rest == [Topic.STATUS]:
            self.heard.online[node] = payload == ONLINE
        elif rest == [Topic.HEALTH]:
            self.heard.health[node] = msgspec.json.decode(payload, type=Health)
        elif kind := KINDS.get(rest[-1]):
            self.heard.replies[node, kind] = msgspec.json.decode(payload, type=Reply)
