"""Alerts, and how far each node's record has been examined for them."""

from collections.abc import Collection, Iterable
from enum import StrEnum
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from tyndall_hub.store import nodes
from tyndall_hub.store.tables import metadata, upsert

table = sa.Table(
    "alerts",
    metadata,
    sa.Column("node", sa.Integer, primary_key=True),
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("since_s", sa.BigInteger, nullable=False),
    sa.Column("raised_s", sa.BigInteger, primary_key=True, index=True),
    sa.Column("cleared_s", sa.BigInteger),
    sa.Column("in_doubt", sa.Boolean, nullable=False),
    sa.Column("details", sa.JSON, nullable=False),
    sa.Index(None, "cleared_s"),
    sa.Index(None, "in_doubt", "cleared_s"),
)
examined = sa.Table(
    "alert_cursors",
    metadata,
    sa.Column("node", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("start_s", sa.BigInteger, nullable=False),
    sa.Column("end_s", sa.BigInteger, nullable=False),
)


class AlertKind(StrEnum):
    SILENT = "silent"
    STUCK = "stuck"
    FAULT = "fault"
    DRIFT = "drift"


class StoredAlert(msgspec.Struct):
    """One node's trouble, which began at `since_s` and was noticed at `raised_s`."""

    node: int
    kind: AlertKind
    since_s: int
    raised_s: int
    cleared_s: int | None = None
    # Whether the node's values are not to be trusted meanwhile.
    in_doubt: bool = False
    # What the rule of that kind saw, and needs in order to clear it.
    details: dict[str, Any] = {}


class Span(NamedTuple):
    start_s: int
    end_s: int


def find(
    db: sa.Connection,
    node: int | None = None,
    kind: AlertKind | None = None,
    open_only: bool = False,
    limit: int | None = None,
) -> list[StoredAlert]:
    """The newest first."""
    query = sa.select(table).order_by(table.c.raised_s.desc(), table.c.node, table.c.kind)
    if node is not None:
        query = query.where(table.c.node == node)
    if kind:
        query = query.where(table.c.kind == kind.value)
    if open_only:
        query = query.where(table.c.cleared_s.is_(None))
    return [
        StoredAlert(key, AlertKind(name), *rest)
        for key, name, *rest in db.execute(query.limit(limit))
    ]


def save(db: sa.Connection, stored_alerts: Iterable[StoredAlert]) -> None:
    rows = {
        (each.node, each.kind, each.raised_s): msgspec.to_builtins(each) for each in stored_alerts
    }
    upsert(db, table, list(rows.values()))


def clear(db: sa.Connection, keys: Collection[int], now_s: int) -> None:
    """End those nodes' open alerts."""
    later = sa.case((table.c.raised_s > now_s, table.c.raised_s), else_=now_s)
    still_open = nodes.among(db, table.c.node, keys), table.c.cleared_s.is_(None)
    db.execute(table.update().where(*still_open).values(cleared_s=later))


def clear_earlier(db: sa.Connection, key: int, time_s: int) -> None:
    """End, at that time, the node's open alerts that were raised before it."""
    earlier = table.c.node == key, table.c.cleared_s.is_(None), table.c.raised_s < time_s
    db.execute(table.update().where(*earlier).values(cleared_s=time_s))


def forget(db: sa.Connection, keys: Collection[int], kinds: Iterable[AlertKind]) -> None:
    """Delete those nodes' alerts of those kinds, so that their records can be examined afresh."""
    of_kinds = table.c.kind.in_([kind.value for kind in kinds])
    db.execute(table.delete().where(nodes.among(db, table.c.node, keys), of_kinds))
    db.execute(examined.delete().where(nodes.among(db, examined.c.node, keys)))


def examined_spans(db: sa.Connection) -> dict[int, Span]:
    return {key: Span(*span) for key, *span in db.execute(sa.select(examined))}


def set_examined(db: sa.Connection, spans: dict[int, Span]) -> None:
    upsert(db, examined, [{"node": key, **span._asdict()} for key, span in spans.items()])
