"""The hub's connection to the broker, which keeps its session. It comes back by itself."""

import logging
import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from paho.mqtt.client import Client, MQTTMessage, MQTTv5
from paho.mqtt.enums import MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode

from tyndall_hub.collector.inbox import REPLIES, REPORTS
from tyndall_shared.backoff import Backoff
from tyndall_shared.broker import MqttSettings
from tyndall_shared.connection import abort, connect
from tyndall_shared.errors import TyndallError
from tyndall_shared.topics import ROOT, Topic

log = logging.getLogger("tyndall")

SESSION_S = 90 * 86400
# Unacknowledged messages that an MQTT 5 broker may send. They do not count towards its queue.
WINDOW = 12_000
# An MQTT 5 broker holds back larger messages, which could exhaust the memory.
MAX_PACKET_BYTES = 2**20
MAX_OUTGOING = 5000

# A batch ends when it is full, when it is old, or when nothing more comes for a moment.
BATCH_S, LINGER_S = 2.0, 0.005
IDLE_S = 0.1

# The broker queues nothing at QoS 0, so while the hub is away its queue holds only what matters.
SUBSCRIPTIONS = [
    *((topic.of("+"), 0) for topic in (*REPORTS, Topic.STATUS)),
    *((f"{ROOT}/+/{name}", 1) for name in (Topic.HOURLY, Topic.RESENT, *REPLIES)),
]


class Link:
    """`on_message` is given each message's topic and payload, and whether it was retained."""

    def __init__(
        self,
        settings: MqttSettings,
        client_id: str,
        on_message: Callable[[str, bytes, bool], None],
        timer: Callable[[], float],
    ) -> None:
        self.client: Client | None = None
        self.problem: str | None = None
        self.speaks_5 = False
        self.subscribed = threading.Event()
        # How many messages the latest `receive` has taken.
        self.received = 0
        # The id and QoS of each message since `end_batch`, and of those before it.
        self.unacknowledged: list[tuple[int, int]] = []
        self._being_stored: list[tuple[int, int]] = []
        self._settings, self._client_id, self._handle_message, self._timer = (
            settings,
            client_id,
            on_message,
            timer,
        )
        self._retry, self._connected_at = Backoff(0.5, 15, timer), 0.0
        self._outgoing: deque[tuple[str, bytes, bool]] = deque(maxlen=MAX_OUTGOING)

    def publish(self, topic: str, payload: bytes, retain: bool = False) -> None:
        """Send at QoS 1 once there is a connection. Any thread may call this."""
        self._outgoing.append((topic, payload, retain))

    def reconnect(self) -> bool:
        """Connect, if there is no connection and a try is due. True if one was made."""
        if self.client or not self._retry.ready:
            return False
        try:
            self.client = connect(
                self._settings,
                self._client_id,
                session_s=SESSION_S,
                receive_maximum=WINDOW,
                maximum_packet_bytes=MAX_PACKET_BYTES,
                prepare=self._prepare,
                speaks_5=self.speaks_5,
            ).client
        except TyndallError as error:
            self.drop(str(error))
            return False
        self.speaks_5, self.problem = self.client.protocol == MQTTv5, None
        self._connected_at = self._timer()
        log.info("collecting from the broker at %s", self._settings.address)
        self.client.subscribe(SUBSCRIPTIONS)
        return True

    def receive(self, max_messages: int) -> None:
        """Send what waits, and take one batch of messages, waiting a moment for the first."""
        self.received, wait_s, deadline = 0, IDLE_S, time.monotonic() + BATCH_S
        if not (client := self.client):
            time.sleep(IDLE_S)
            return
        while self._outgoing:
            topic, payload, retain = self._outgoing.popleft()
            client.publish(topic, payload, qos=1, retain=retain)
        while self.received < max_messages and time.monotonic() < deadline:
            before = self.received
            if client.loop(wait_s) != MQTTErrorCode.MQTT_ERR_SUCCESS or not client.socket():
                self.drop(f"lost the connection to {self._settings.address}")
                return
            if self.received == before:
                return
            wait_s = LINGER_S
            # While messages keep coming, reading without the loop's `select` is quicker.
            while before < self.received < max_messages:
                before = self.received
                client.loop_read()

    def end_batch(self) -> None:
        self._being_stored, self.unacknowledged = self.unacknowledged, []

    def acknowledge(self) -> None:
        """Tell the broker that all that was taken before `end_batch` is safe."""
        messages, self._being_stored = self._being_stored, []
        stream: Any = self.client.socket() if self.client else None
        if messages and self.client and stream:
            # With Nagle's algorithm on meanwhile, they share a few packets.
            with suppress(OSError):  # The next read reports a lost connection.
                stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 0)
                for message_id, qos in messages:
                    self.client.ack(message_id, qos)
                stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def drop(self, problem: str | None) -> None:
        """End the connection. What was not acknowledged comes again on the next."""
        if self.client:
            abort(self.client)
            if self._timer() - self._connected_at > self._settings.keepalive_s:
                self._retry.reset()
        if problem and problem != self.problem:
            log.warning("%s", problem)
        self.client, self.problem = None, problem
        self.unacknowledged, self._being_stored = [], []
        self.subscribed.clear()
        self._retry.fail()

    def close(self) -> None:
        if self.client:
            with suppress(OSError):
                self.client.disconnect()
        self.drop(None)

    def _prepare(self, client: Client) -> None:
        client.manual_ack_set(True)
        client.on_message = self._on_message
        client.on_subscribe = lambda _client, _data, _id, codes, _more: self._on_subscribe(codes)

    def _on_subscribe(self, codes: list[ReasonCode]) -> None:
        answers = zip(SUBSCRIPTIONS, codes, strict=False)
        if refused := [topic for (topic, _), code in answers if code.is_failure]:
            self.problem = f"the broker refuses to send {refused[0]}: allow it in its ACL"
            log.warning("%s", self.problem)
        self.subscribed.set()

    def _on_message(self, _client: Client, _data: object, message: MQTTMessage) -> None:
        self.received += 1
        if message.qos:
            self.unacknowledged.append((message.mid, message.qos))
        self._handle_message(message.topic, bytes(message.payload), message.retain)
