"""The order of things: receive, commit, acknowledge.

Whatever was not acknowledged comes again, and storing an hour a second time changes nothing.
"""

import logging
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from tyndall_hub.collector.inbox import Batch, Inbox
from tyndall_hub.collector.limits import Dropped
from tyndall_hub.collector.link import WINDOW, Link
from tyndall_hub.collector.recovery import Recovery
from tyndall_hub.collector.writer import ReplyHandler, Writer
from tyndall_hub.config import Config, is_url
from tyndall_hub.store import Store, StoreError, collector_status, notes
from tyndall_shared.backoff import Backoff
from tyndall_shared.topics import Publish

log = logging.getLogger("tyndall")

# Hours asked for and not yet received. They must fit the link's window with MQTT 5, and with
# 3.1.1 the broker's queue, which is 1,000 in a stock Mosquitto.
ASKED_HOURS_5, ASKED_HOURS_3 = 8000, 800
# So many messages in a batch make the collector count as busy, until so long after.
BUSY_MESSAGES, BUSY_S = 200, 2.0
# How often to write what needs no acknowledgement, and to say that the collector is alive.
REPORTS_EVERY_S, STATUS_EVERY_S = 1.0, 30.0


class Collector:
    """`on_connect` is given `publish`, in the collector's thread, after each connection."""

    def __init__(
        self,
        store: Store,
        config: Config,
        on_reply: ReplyHandler | None = None,
        on_connect: Callable[[Publish], object] = lambda _: None,
        clock: Callable[[], float] = time.time,
        timer: Callable[[], float] = time.monotonic,
    ) -> None:
        self._store, self._on_connect, self._clock, self._timer = store, on_connect, clock, timer
        with store.write() as db:
            # It names the session, which belongs with the store that acknowledged its messages.
            client_id = notes.get(db, "client_id", f"tyndall-hub-{os.urandom(4).hex()}")
            notes.put(db, "client_id", client_id)
            self._dropped = Dropped(collector_status.get(db).get("dropped", {}), timer)
        self._writer = Writer(store, on_reply, self._dropped)
        known = (node_id for node_id, _ in self._writer.keys)
        self._inbox = Inbox(known, config.max_nodes, self._dropped, timer)
        self._link = Link(config.mqtt, client_id, self._inbox.receive, timer)
        self.publish, self.subscribed = self._link.publish, self._link.subscribed
        self._recovery = Recovery(store, self.publish, clock, timer)
        # While a server stores one half of the window, the other half is received. SQLite works
        # in this process, and gains more from a large batch: each rewrites a page for every node.
        self._overlaps = is_url(store.location)
        self._batch_messages = WINDOW // 2 if self._overlaps else WINDOW
        self._store_problem: str | None = None
        self._store_retry = Backoff(0.25, 5, timer)
        self._being_stored = Batch()
        self._storing_many = False
        self._status: dict[str, Any] = {}
        self._reports_at = self._status_at = 0.0
        self.polled_at = self._busy_at = timer()

    @property
    def busy(self) -> bool:
        """Whether a backlog is coming in, or may be about to."""
        receiving_many = self._link.received >= BUSY_MESSAGES
        return receiving_many or self._storing_many or self._timer() < self._busy_at + BUSY_S

    @property
    def _backlog(self) -> bool:
        return len(self._inbox.batch.hours) >= WINDOW // 4

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                self.poll()
            except Exception:
                log.exception("the collector failed, and starts over")
                self._link.drop("the collector failed: see its log")
                self._inbox.batch, self._being_stored = Batch(), Batch()
                stop.wait(5)
        self.close()

    def poll(self) -> None:
        """Do the work that is due, waiting a moment if there is none."""
        self.polled_at = self._timer()
        if self._link.reconnect():
            self._busy_at = self._timer()
            self._recovery.start_over()
            self._on_connect(self.publish)
        if not self._backlog or self._store_problem:
            self._link.receive(self._batch_messages)
        # Until the store is done with them, however long that takes.
        self._storing_many = len(self._inbox.batch.hours) >= BUSY_MESSAGES
        if self._store_retry.ready:
            try:
                self._use_store()
            except StoreError as error:
                if str(error) != self._store_problem:
                    log.warning("%s; messages wait until it is back", error)
                self._store_problem = str(error)
                self._store_retry.fail()
                # A state is dated when it is stored, so one that waited would pass for new.
                self._being_stored.forget_states()
                self._inbox.batch.forget_states()
                self._recovery.start_over()
        if self._storing_many:
            self._busy_at, self._storing_many = self._timer(), False

    def close(self) -> None:
        with suppress(StoreError):
            self._commit()
        self._link.close()
        with suppress(StoreError):
            self._write_status()

    def _use_store(self) -> None:
        link, now, backlog = self._link, self._timer(), self._backlog
        if backlog or link.unacknowledged or now >= self._reports_at:
            self._commit(keep_receiving=backlog and self._overlaps)
        # In a backlog, what seems to be missing may only be further back in the queue.
        if link.client and not backlog:
            self._recovery.advance(ASKED_HOURS_5 if link.speaks_5 else ASKED_HOURS_3)
        self._write_status()
        if self._store_problem:
            log.info("the store is back")
            self._store_problem = None
            self._store_retry.reset()

    def _commit(self, keep_receiving: bool = False) -> None:
        if not self._being_stored:  # Or else the store failed, and that batch comes first.
            self._being_stored, self._inbox.batch = self._inbox.batch, Batch()
            self._link.end_batch()
        if batch := self._being_stored:
            write = partial(self._writer.write, batch, int(self._clock()))
            if keep_receiving:
                with ThreadPoolExecutor(1) as pool:
                    written = pool.submit(write)
                    self._link.receive(self._batch_messages)
                written.result()
            else:
                write()
            self._being_stored, self._reports_at = Batch(), self._timer() + REPORTS_EVERY_S
            self._recovery.note_batch(batch, self._writer.keys)
        self._link.acknowledge()

    def _write_status(self) -> None:
        status = {
            "connected": self._link.client is not None,
            "problem": self._link.problem,
            "dropped": dict(self._dropped.counts),
            "last_dropped": self._dropped.last,
            "nodes_with_gaps": self._recovery.nodes_with_gaps,
        }
        age_s = self._timer() - self._status_at
        urgent = status["connected"] != self._status.get("connected")
        if urgent or age_s >= (STATUS_EVERY_S if status == self._status else REPORTS_EVERY_S):
            with self._store.write() as db:
                collector_status.put(db, status, int(self._clock()))
            self._status, self._status_at = status, self._timer()
