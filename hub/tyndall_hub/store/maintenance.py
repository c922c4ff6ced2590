"""The times for which an operator took nodes out of service."""

from collections import defaultdict
from typing import Literal, NamedTuple

import sqlalchemy as sa

from tyndall_hub.store.tables import metadata, upsert

DowntimeState = Literal["paused", "retired"]

table = sa.Table(
    "maintenance",
    metadata,
    sa.Column("node", sa.Integer, primary_key=True),
    sa.Column("start_s", sa.BigInteger, primary_key=True),
    sa.Column("end_s", sa.BigInteger),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("note", sa.Text, nullable=False),
)


class Downtime(NamedTuple):
    """`end_s` is None while it lasts."""

    node: int
    start_s: int
    end_s: int | None
    state: DowntimeState
    note: str


def every(db: sa.Connection) -> list[Downtime]:
    """The oldest first."""
    return [Downtime(*row) for row in db.execute(sa.select(table).order_by(table.c.start_s))]


def current(db: sa.Connection) -> dict[int, Downtime]:
    """Of each node that is out of service now, by its key."""
    rows = db.execute(sa.select(table).where(table.c.end_s.is_(None)))
    return {row.node: Downtime(*row) for row in rows}


def resumed(db: sa.Connection) -> dict[int, int | None]:
    """When each node that was ever out of service last came back, or None if it has not."""
    ended = sa.select(table.c.node, sa.func.max(table.c.end_s)).group_by(table.c.node)
    return {row[0]: row[1] for row in db.execute(ended)} | dict.fromkeys(current(db))


def action_times(db: sa.Connection) -> defaultdict[int, list[int]]:
    """When each node was taken out of service or resumed, by its key."""
    times_s: defaultdict[int, list[int]] = defaultdict(list)
    for key, start_s, end_s, *_ in every(db):
        times_s[key] += [start_s] if end_s is None else [start_s, end_s]
    return times_s


def add(db: sa.Connection, period: Downtime, now_s: int) -> None:
    """It ends the node's present one."""
    lasting = table.c.node == period.node, table.c.end_s.is_(None)
    db.execute(table.update().where(*lasting).values(end_s=now_s))
    upsert(db, table, [period._asdict()])
