"""Storing a batch of messages in one transaction."""

from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from tyndall_hub import corrections
from tyndall_hub.collector.inbox import Batch
from tyndall_hub.collector.limits import Dropped
from tyndall_hub.collector.messages import MALFORMED, clean_name
from tyndall_hub.store import Store, nodes, readings
from tyndall_hub.store.readings import Reading
from tyndall_hub.times import MAX_AHEAD_S
from tyndall_shared.flags import Flag
from tyndall_shared.payloads import Health, State

# How old `heard_s` may grow while only hours arrive. Setting it in every batch slows a backlog.
HEARD_EVERY_S = 60

# Stores a node's reply to a roll-out, given its id in topics, the rest of the topic, and payload.
ReplyHandler = Callable[[sa.Connection, str, str, bytes], None]

RowsByHour = dict[tuple[int, int], Reading]


class Writer:
    """`keys` has each node's key, by its id in topics and whether it is simulated."""

    def __init__(self, store: Store, on_reply: ReplyHandler | None, dropped: Dropped) -> None:
        self._store, self._on_reply, self._dropped = store, on_reply, dropped
        with store.read() as db:
            known = sorted(nodes.every(db), key=lambda node: node.heard_s or 0)
        self.keys = {(node.mqtt_id, node.simulated): node.key for node in known if node.mqtt_id}
        # `status` does not say whether it is simulated, so it goes to whichever was heard last.
        self._last_heard = {node_id: key for (node_id, _), key in self.keys.items()}
        # Those that came before any message that says which node they are of.
        self._early_statuses: dict[str, bool] = {}
        self._heard_s: dict[int, int] = {}

    def write(self, batch: Batch, now_s: int) -> None:
        """After a StoreError, write the batch again."""
        senders = dict.fromkeys((node_id, hour.simulated) for node_id, hour in batch.hours)
        reporters = [(node_id, simulated) for node_id, _, simulated in batch.reports]
        self._register([*senders, *reporters])
        changes = self._node_changes(batch, list(senders), now_s)
        with self._store.write() as db:
            self._write_hours(db, batch, now_s)
            nodes.update_status(db, changes)
            announced = {
                self.keys[node_id, simulated]: (
                    clean_name(health.name),
                    (at.latitude, at.longitude) if (at := health.location) else None,
                )
                for (node_id, _, simulated), report in batch.reports.items()
                if isinstance(health := report.payload, Health)
            }
            if announced:
                corrections.announce(db, announced, now_s)
            for (node_id, name), payload in batch.replies.items():
                if self._on_reply:
                    try:
                        with db.begin_nested():
                            self._on_reply(db, node_id, name, payload)
                    except (*MALFORMED, sa.exc.DataError) as error:
                        self._dropped.add("malformed", f"{node_id}/{name}", error)

    def _register(self, heard: list[tuple[str, bool]]) -> None:
        if new := [each for each in dict.fromkeys(heard) if each not in self.keys]:
            with self._store.write() as db:
                keys = nodes.register_heard(db, new)
            self.keys.update(zip(new, keys, strict=True))

    def _node_changes(
        self, batch: Batch, senders: list[tuple[str, bool]], now_s: int
    ) -> dict[int, dict[str, Any]]:
        changes: dict[int, dict[str, Any]] = {}
        for sender in senders:
            key = self._last_heard[sender[0]] = self.keys[sender]
            if abs(now_s - self._heard_s.get(key, 0)) >= HEARD_EVERY_S:
                self._heard_s[key], changes[key] = now_s, {"heard_s": now_s}
        for (node_id, _, simulated), report in batch.reports.items():
            key = self._last_heard[node_id] = self.keys[node_id, simulated]
            columns = changes.setdefault(key, {})
            columns.update(report.columns)
            if report.live:
                columns["heard_s"] = now_s
                if isinstance(report.payload, State):
                    columns["state_heard_s"] = now_s
        statuses, self._early_statuses = self._early_statuses | batch.online, {}
        for node_id, online in statuses.items():
            if node_id in self._last_heard:
                changes.setdefault(self._last_heard[node_id], {})["online"] = online
            else:
                self._early_statuses[node_id] = online
        return changes

    def _write_hours(self, db: sa.Connection, batch: Batch, now_s: int) -> None:
        """In the order of arrival: an hour may replace one that came in the same batch."""
        verified: RowsByHour = {}
        unverified: RowsByHour = {}
        withdrawn, corrected = set(), set()
        for node_id, hour in batch.hours:
            key = self.keys[node_id, hour.simulated]
            row = Reading(key, **hour.row)
            replaced = [(key, time_s) for time_s in hour.replaces] if hour.replaces else []
            if hour.unverified:
                unverified[key, row.time] = row
                withdrawn.update(replaced)
            elif row.time > now_s + MAX_AHEAD_S and not hour.simulated:
                flags = f"{row.flags} {Flag.CLOCK_UNVERIFIED}".strip()
                unverified[key, row.time] = row._replace(flags=flags)
            else:
                verified[key, row.time] = row
                corrected.update(replaced)
            for each in replaced:
                (verified if hour.unverified else unverified).pop(each, None)
        readings.withdraw(db, withdrawn, readings.table)
        readings.withdraw(db, corrected, readings.unverified)
        readings.add(db, list(unverified.values()), into=readings.unverified)
        readings.add(db, list(verified.values()))
