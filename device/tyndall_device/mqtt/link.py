"""A connection to the broker that comes back by itself, and says what is wrong with it.

Paho runs inside the node's own loop, so there are no locks and no network thread to die unseen.
Every connection gets a new client, which leaves no old message queued anywhere but in the store.
"""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from tyndall_device.faults import FaultState
from tyndall_device.mqtt.session import Answered, Message, Received, Request, Session, Subscription
from tyndall_shared import topics
from tyndall_shared.backoff import Backoff
from tyndall_shared.broker import MqttSettings
from tyndall_shared.connection import Connection, Limits, LoginRefusedError, connect
from tyndall_shared.hours import DAY_S, HOUR_S
from tyndall_shared.topics import Topic

log = logging.getLogger("tyndall")

FIRST_RETRY_S, MAX_RETRY_S = 1.0, 60.0
# How long a topic on which the broker has hung up twice is first left alone.
FIRST_HOLD_S = 300.0
# A connection that ends sooner than this, time after time, may be being taken over.
STABLE_S = 90.0
MAX_SHORT_CONNECTIONS = 3
CLOSE_TIMEOUT_S = 2.0

SESSION_TAKEN_OVER = 0x8E
# Reasons for a DISCONNECT that are not about a message: the server is busy, is shutting down or has
# moved, the keep-alive or the connection time ran out, or an administrator or another client acted.
_UNRELATED_TO_MESSAGES = (0x89, 0x8B, 0x8D, SESSION_TAKEN_OVER, 0x98, 0x9C, 0x9D, 0xA0)


class Connected(NamedTuple):
    """A new connection, on which nothing is subscribed and no earlier request is outstanding."""

    speaks_5: bool
    limits: Limits


Event = Connected | Answered | Received


class BrokerLink:
    """`timer` paces the retries. Timeouts on the network always run in real time.

    `speaks_5` says that the broker has spoken MQTT 5 before.
    """

    def __init__(
        self,
        settings: MqttSettings,
        node_id: str,
        speaks_5: bool = False,
        timer: Callable[[], float] = time.monotonic,
        max_incoming_bytes: int = 0,
    ) -> None:
        self._connection_fault, self._access_fault = (
            FaultState("broker", timer),
            FaultState("broker access", timer),
        )
        self.faults = (self._connection_fault, self._access_fault)
        # How the last attempt to connect went.
        self.unreachable = self.login_refused = False
        self._settings, self._timer = settings, timer
        self._open = partial(
            connect,
            settings,
            f"tyndall-{node_id}",
            will_topic=Topic.STATUS.of(node_id),
            maximum_packet_bytes=max_incoming_bytes,
        )
        self._speaks_5 = speaks_5
        self._logged_version: str | None = None
        self._session: Session | None = None
        self._connecting: _Connecting | None = None
        self._retry = Backoff(FIRST_RETRY_S, MAX_RETRY_S, timer)
        self._connected_at, self._short_connections = 0.0, 0
        # By topic: why it is refused, and when to try it again after a hang-up.
        self._refusals: dict[str, str] = {}
        self._holds: dict[str, Backoff] = {}

    @property
    def connected(self) -> bool:
        return self._session is not None

    @property
    def busy(self) -> bool:
        """Whether an attempt to connect, or an answer from the broker, is outstanding."""
        return bool(self._connecting or (self._session and self._session.busy))

    def refuses(self, topic: str) -> bool:
        return topic in self._refusals

    def poll(self, timeout_s: float) -> list[Event]:
        """Do the network's work, waiting at most `timeout_s` for some to turn up."""
        if self._session:
            return [*self._exchange(self._session, timeout_s)]
        if self._connecting or self._retry.ready:
            return [*self._connect(timeout_s)]
        time.sleep(timeout_s)
        return []

    def send(self, request: Request) -> None:
        """Publish or subscribe. Without a connection the request is dropped."""
        if self._session:
            self._session.send(request)

    def unsubscribe(self, topic: str) -> None:
        self._holds.pop(topic, None)
        self._set_refusal(topic, None)
        if self._session:
            self._session.unsubscribe(topic)

    def close(self, last_message: Message | None = None) -> None:
        """If the last message is not acknowledged in time, the broker publishes the will."""
        if last_message:
            self.send(last_message)
        deadline = time.monotonic() + CLOSE_TIMEOUT_S
        while self._session and self._session.busy and time.monotonic() < deadline:
            self._exchange(self._session, 0.1)
        if self._session:
            self._session.close(cleanly=not self._session.busy)
            self._session = None

    def abort(self) -> None:
        if self._session:
            self._session.close()
            self._session = None

    def _connect(self, timeout_s: float) -> list[Connected]:
        if not self._connecting:
            self._connecting = _Connecting(partial(self._open, speaks_5=self._speaks_5))
        self._connecting.join(timeout_s)
        if self._connecting.is_alive():
            return []
        outcome, self._connecting = self._connecting.outcome, None
        self.unreachable = not isinstance(outcome, Connection)
        self.login_refused = isinstance(outcome, LoginRefusedError)
        if not isinstance(outcome, Connection):
            self._connection_fault.fail(str(outcome))
            self._retry.fail()
            return []
        session = self._session = Session(outcome, 2 * self._settings.keepalive_s, self._held)
        self._speaks_5 |= session.speaks_5
        self._connected_at = self._timer()
        if (version := "5" if session.speaks_5 else "3.1.1") != self._logged_version:
            self._logged_version = version
            log.info("broker: connected to %s with MQTT %s", self._settings.address, version)
        if self._short_connections < MAX_SHORT_CONNECTIONS:
            self._connection_fault.recover()
        return [Connected(session.speaks_5, session.limits)]

    def _exchange(self, session: Session, timeout_s: float) -> list[Answered | Received]:
        session.exchange(timeout_s)
        events, session.events = session.events, []
        for event in events:
            if isinstance(event, Answered):
                self._note_answer(event)
        if not session.alive:
            self._lose(session)
        elif self._timer() - self._connected_at > STABLE_S:
            self._short_connections = 0
            self._retry.reset()
            self._connection_fault.recover()
        return events

    def _held(self, topic: str) -> bool:
        return topic in self._holds and not self._holds[topic].ready

    def _note_answer(self, answer: Answered) -> None:
        request, refusal = answer
        self._holds.pop(request.topic, None)
        if refusal and isinstance(request, Subscription):
            # No reading depends on a subscription, and the owner may have meant to forbid it.
            log.debug("broker: it refuses a subscription to %s %s", request.topic, refusal)
            refusal = None
        self._set_refusal(request.topic, refusal and f"it refuses {request.topic} {refusal}")

    def _set_refusal(self, topic: str, problem: str | None) -> None:
        if problem is None:
            self._refusals.pop(topic, None)
        elif topic.endswith("/config"):
            self._refusals[topic] = f"{problem}, or set home_assistant.discovery = false"
        else:
            self._refusals[topic] = problem
        self._access_fault.set("; ".join(self._refusals.values()))

    def _lose(self, session: Session) -> None:
        self.abort()
        address, reason = self._settings.address, session.disconnect_reason
        code = None if reason is None else reason.value
        suspect = None if code in _UNRELATED_TO_MESSAGES else session.suspect
        if suspect is None:
            self._short_connections += 1
        if session.timed_out:
            problem = f"{address} has stopped answering"
        elif code == SESSION_TAKEN_OVER:
            problem = f"{address} gave the connection to another node with the same node_id"
        elif reason is not None:
            problem = f"{address} closed the connection ({reason})"
        elif self._short_connections >= MAX_SHORT_CONNECTIONS:
            causes = "is the network failing, or does another node have the same node_id?"
            problem = f"lost the connection to {address} again and again; {causes}"
        else:
            problem = f"lost the connection to {address}"
        if suspect:
            problem += f" at the first use of {suspect.topic}"
            self._hold(suspect, session)
        self._connection_fault.fail(problem)
        self._retry.fail()

    def _hold(self, suspect: Request, session: Session) -> None:
        """Once may be chance. From the second time the topic waits, and the others get through."""
        topic = suspect.topic
        if topic not in self._holds:
            essential = isinstance(suspect, Message) and topics.parse(topic) is not None
            self._holds[topic] = Backoff(FIRST_HOLD_S, HOUR_S if essential else DAY_S, self._timer)
            return
        self._holds[topic].fail()
        self._retry.reset()
        action = "does not answer" if session.timed_out else "hangs up on"
        reason = "" if session.disconnect_reason is None else f" ({session.disconnect_reason})"
        self._set_refusal(topic, f"it {action} {topic}{reason}; check its ACL and its limits")


class _Connecting(threading.Thread):
    """DNS, TCP and TLS can all block, so each attempt to connect has a thread."""

    def __init__(self, attempt: Callable[[], Connection]) -> None:
        super().__init__(name="connect", daemon=True)
        self.outcome: Connection | Exception | None = None
        self._attempt = attempt
        self.start()

    def run(self) -> None:
        try:
            self.outcome = self._attempt()
        except Exception as error:  # noqa: BLE001 (whatever it is, the link reports it and retries)
            self.outcome = error
