"""Noticing that the broker dropped retained messages, and fetching them one by one.

Mosquitto sends a new subscription's retained messages through the queue that it keeps for the
client, and drops without a word those that do not fit.
"""

import math
from collections.abc import Callable, Iterable

from tyndall_shared.link import Request, Subscription, Unsubscription
from tyndall_shared.topics import Topic

# No broker's queue is shorter. With fewer than this, the missing ones were never retained.
SHORTEST_QUEUE = 100
# They have all come once none has for so long.
QUIET_S = 2.0


class Retained:
    def __init__(self, send: Callable[[Request], None], timer: Callable[[], float]) -> None:
        self._send, self._timer = send, timer
        self.start_over()

    @property
    def problem(self) -> str | None:
        if not self._were_dropped:
            return None
        return (
            "the broker dropped retained messages as the hub connected, so nodes that are offline "
            "may be missing: raise its max_queued_messages to ten times the number of nodes"
        )

    def start_over(self) -> None:
        """There is a new connection."""
        self._heard: set[str] = set()
        self._asked: set[str] | None = None
        self._ask_at, self._were_dropped = math.inf, False

    def note(self, topic: str) -> None:
        if self._asked is None:
            self._heard.add(topic)
            self._ask_at = self._timer() + QUIET_S
        elif topic in self._asked:
            self._were_dropped = True

    def ask_for_missing(self, node_ids: Iterable[str]) -> None:
        """Once for each connection, when it is due."""
        if self._asked is not None or self._timer() < self._ask_at:
            return
        self._asked = set()
        if len(self._heard) >= SHORTEST_QUEUE:
            expected = {kind.of(each) for each in node_ids for kind in (Topic.STATUS, Topic.HEALTH)}
            self._asked = expected - self._heard
        for topic in self._asked:
            self._send(Subscription(topic))
            self._send(Unsubscription(topic))
