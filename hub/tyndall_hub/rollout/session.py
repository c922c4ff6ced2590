"""The operator's short connection to the broker."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Self

import msgspec
from paho.mqtt.client import MQTTMessage
from paho.mqtt.enums import MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode

from tyndall_hub.rollout.tracking import KINDS
from tyndall_hub.store.rollouts import Target
from tyndall_shared.broker import MqttSettings
from tyndall_shared.connection import abort, connect
from tyndall_shared.errors import TyndallError
from tyndall_shared.rollout import Reply, reply_topic
from tyndall_shared.topics import NODE_ID, ONLINE, Topic

ACKNOWLEDGE_TIMEOUT_S = 60
# Allowed for a packet's header and topic.
OVERHEAD_BYTES = 256


class OperatorSession:
    """Once entered, `online` and `replies` have what the broker retains, and follow the nodes."""

    def __init__(self, settings: MqttSettings) -> None:
        self.online: dict[str, bool] = {}
        self.replies: dict[Target, Reply] = {}
        self._address = settings.address
        self._answers: dict[int, ReasonCode | None] = {}
        connection = connect(settings, f"tyndall-rollout-{os.urandom(4).hex()}")
        self._client, self._limits = connection.client, connection.limits

    def __enter__(self) -> Self:
        client, answers = self._client, self._answers
        client.on_message = lambda _client, _data, message: self._hear(message)
        client.on_publish = lambda _client, _data, mid, reason, _: answers.update({mid: reason})
        client.on_unsubscribe = lambda _client, _data, mid, _reasons, _: answers.update({mid: None})
        # At QoS 1 a stock Mosquitto would drop all but 1,000 of the retained messages.
        client.subscribe([(Topic.STATUS.of("+"), 0), (reply_topic("+", "+"), 0)])
        # MQTT marks no end of the retained messages, but they come before this is answered.
        _, marker = client.unsubscribe("tyndall-rollout/nothing")
        self._await_answers([marker or 0])
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._client.disconnect()
        abort(self._client)

    def retain(self, messages: dict[str, bytes]) -> dict[str, str]:
        """Publish payloads by topic. Returns why the broker refused those that it did."""
        if not self._limits.retain or not self._limits.qos:
            raise TyndallError(f"a roll-out needs retained messages at QoS 1 from {self._address}")
        if max(map(len, messages.values()), default=0) + OVERHEAD_BYTES > self._limits.packet_bytes:
            raise TyndallError(
                f"{self._address} takes messages of up to {self._limits.packet_bytes:,} bytes: "
                "raise its max_packet_size above the model's size"
            )
        self._answers.clear()
        sent = {
            self._client.publish(topic, payload, qos=1, retain=True).mid: topic
            for topic, payload in messages.items()
        }
        self._await_answers(list(sent))
        reasons = {topic: self._answers[mid] for mid, topic in sent.items()}
        return {topic: str(each) for topic, each in reasons.items() if each and each.is_failure}

    def wait(self, done: Callable[[], bool], timeout_s: float) -> bool:
        deadline = time.monotonic() + timeout_s
        while not done():
            if time.monotonic() > deadline:
                return False
            if self._client.loop(0.1) != MQTTErrorCode.MQTT_ERR_SUCCESS:
                raise TyndallError(f"lost the connection to {self._address}")
        return True

    def _await_answers(self, ids: list[int]) -> None:
        if not self.wait(lambda: self._answers.keys() >= set(ids), ACKNOWLEDGE_TIMEOUT_S):
            raise TyndallError(f"{self._address} does not answer in time")

    def _hear(self, message: MQTTMessage) -> None:
        _, node, *rest = message.topic.split("/")
        if not NODE_ID.fullmatch(node) or not message.payload:
            return
        if rest == [Topic.STATUS]:
            self.online[node] = message.payload == ONLINE
        elif kind := KINDS.get(rest[-1]):
            with suppress(msgspec.DecodeError, ValueError, RecursionError):
                self.replies[node, kind] = msgspec.json.decode(message.payload, type=Reply)
