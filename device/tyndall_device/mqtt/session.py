"""One connection to the broker: what waits to be sent, and what the broker has yet to answer.

Some brokers hang up on a message that they will not take. So the first message on each topic goes
alone, and if the connection ends before its answer, that topic is the suspect.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from paho.mqtt.client import MQTTMessage, MQTTv5
from paho.mqtt.enums import MQTTErrorCode
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from tyndall_shared.connection import Connection, abort

# The most that a PUBLISH packet adds to its topic and payload.
PACKET_OVERHEAD_BYTES = 16
NOT_AUTHORISED = 0x87


class Message(NamedTuple):
    topic: str
    payload: bytes
    qos: int = 1
    retain: bool = False
    # When an MQTT 5 broker is to drop it.
    life_s: float | None = None


class Subscription(NamedTuple):
    topic: str
    qos: int = 0


Request = Message | Subscription


class Answered(NamedTuple):
    """`refusal` is the broker's reason, with the remedy, or None if it accepted."""

    request: Request
    refusal: str | None


class Received(NamedTuple):
    topic: str
    payload: bytes
    retained: bool


class Session:
    """`held` tells of a topic whether its requests must wait for now."""

    def __init__(
        self, connection: Connection, answer_timeout_s: float, held: Callable[[str], bool]
    ) -> None:
        self._client, self.limits = connection.client, connection.limits
        self.speaks_5 = self._client.protocol == MQTTv5
        self.events: list[Answered | Received] = []
        self.alive = True
        # Why it ended, if that is known.
        self.timed_out = False
        self.disconnect_reason: ReasonCode | None = None
        self._answer_timeout_s, self._held = answer_timeout_s, held
        self._waiting: dict[str, Request] = {}
        self._unanswered: dict[int, tuple[Request, float]] = {}
        self._accepted_topics: set[str] = set()
        self._client.on_publish = lambda _c, _d, mid, reason, _p: self._answer(mid, reason)
        self._client.on_subscribe = lambda _c, _d, mid, reasons, _p: self._answer(mid, reasons[0])
        self._client.on_message = lambda _c, _d, message: self._receive(message)
        self._client.on_disconnect = lambda _c, _d, flags, reason, _p: self._note_end(
            reason if flags.is_disconnect_packet_from_server else None
        )

    @property
    def busy(self) -> bool:
        return bool(self._unanswered) or not all(map(self._held, self._waiting))

    @property
    def suspect(self) -> Request | None:
        """The first request on a topic that is unanswered, while others have been accepted."""
        return self._unanswered_first_use() if self._accepted_topics else None

    def send(self, request: Request) -> None:
        """Send in turn. A newer request on the same topic takes the place of one that waits."""
        self._waiting[request.topic] = request
        self._send_waiting()

    def unsubscribe(self, topic: str) -> None:
        if not self._waiting.pop(topic, None):
            self._try(lambda: self._client.unsubscribe(topic))

    def exchange(self, timeout_s: float) -> None:
        """Do the network's work, waiting at most `timeout_s` for some to turn up."""
        self._send_waiting()
        self._try(lambda: self._loop(0 if self.events else timeout_s))
        self._send_waiting()
        sent_at = next((at for _, at in self._unanswered.values()), time.monotonic())
        if self.alive and time.monotonic() - sent_at > self._answer_timeout_s:
            self.alive, self.timed_out = False, True

    def close(self, cleanly: bool = False) -> None:
        """Unless it ends `cleanly`, the broker publishes the will."""
        if cleanly:
            with suppress(OSError):
                self._client.disconnect()
        abort(self._client)

    def _loop(self, timeout_s: float) -> None:
        status = self._client.loop(timeout_s)
        if status != MQTTErrorCode.MQTT_ERR_SUCCESS or not self._client.socket():
            self.alive, self.timed_out = False, status == MQTTErrorCode.MQTT_ERR_KEEPALIVE

    def _try(self, action: Callable[[], object]) -> None:
        try:
            if self.alive:
                action()
        except Exception:  # noqa: BLE001 (a new client cures whatever broke this one)
            self.alive = False

    def _unanswered_first_use(self) -> Request | None:
        requests = (request for request, _ in self._unanswered.values())
        return next((each for each in requests if each.topic not in self._accepted_topics), None)

    def _send_waiting(self) -> None:
        for topic in list(self._waiting):
            if not self.alive or len(self._unanswered) >= self.limits.in_flight:
                return
            if topic in self._accepted_topics or not (
                self._held(topic) or self._unanswered_first_use()
            ):
                self._try(partial(self._transmit, self._waiting.pop(topic)))

    def _transmit(self, request: Request) -> None:
        if isinstance(request, Subscription):
            _, mid = self._client.subscribe(request.topic, min(request.qos, self.limits.qos))
            self._unanswered[mid or 0] = (request, time.monotonic())
            return
        size = len(request.topic.encode()) + len(request.payload) + PACKET_OVERHEAD_BYTES
        if size > self.limits.packet_bytes:
            refusal = f"(over its packet size of {self.limits.packet_bytes}); raise that limit"
            self.events.append(Answered(request, refusal))
            return
        # The first message on a topic needs an answer, whatever its own QoS.
        qos = min(request.qos if request.topic in self._accepted_topics else 1, self.limits.qos)
        properties = None
        if request.life_s and self.speaks_5:
            properties = Properties(PacketTypes.PUBLISH)  # type: ignore[no-untyped-call]
            properties.MessageExpiryInterval = max(int(request.life_s), 1)
        retain = request.retain and self.limits.retain
        sent = self._client.publish(request.topic, request.payload, qos, retain, properties)
        if qos:
            self._unanswered[sent.mid] = (request, time.monotonic())
        elif not self.limits.qos and sent.rc == MQTTErrorCode.MQTT_ERR_SUCCESS:
            self.events.append(Answered(request, None))  # Such a broker never says more.

    def _answer(self, mid: int, reason: ReasonCode) -> None:
        if mid not in self._unanswered:
            return  # Paho also calls back for QoS 0, where the broker has said nothing.
        request, _ = self._unanswered.pop(mid)
        if reason.is_failure:
            remedy = (
                "allow the topic in its ACL" if reason.value == NOT_AUTHORISED else "see its log"
            )
            self.events.append(Answered(request, f"({reason}); {remedy}"))
        else:
            self._accepted_topics.add(request.topic)
            self.events.append(Answered(request, None))

    def _receive(self, message: MQTTMessage) -> None:
        self.events.append(Received(message.topic, bytes(message.payload), bool(message.retain)))

    def _note_end(self, reason: ReasonCode | None) -> None:
        if reason is not None and reason.is_failure:
            self.disconnect_reason = reason
