"""How far each node's own record is known to be in the store."""

from typing import NamedTuple

import sqlalchemy as sa

from tyndall_hub.store.tables import metadata, upsert

table = sa.Table(
    "checkpoints",
    metadata,
    sa.Column("node", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("first_s", sa.BigInteger, nullable=False),
    sa.Column("end_s", sa.BigInteger, nullable=False),
    sa.Column("hours", sa.BigInteger, nullable=False),
    # Counts of hours with an unverified time.
    sa.Column("unverified", sa.BigInteger, nullable=False),
    sa.Column("unverified_unobtainable", sa.BigInteger, nullable=False),
)


class Checkpoint(NamedTuple):
    """A node had `hours` verified hours in that range, and `unverified` others."""

    first_s: int
    end_s: int
    hours: int
    unverified: int
    # Unverified hours can share a time, and the store then keeps one of them.
    unverified_unobtainable: int = 0


def every(db: sa.Connection) -> dict[int, Checkpoint]:
    return {key: Checkpoint(*rest) for key, *rest in db.execute(sa.select(table))}


def save(db: sa.Connection, reached: dict[int, Checkpoint]) -> None:
    upsert(
        db,
        table,
        [dict(zip(table.c.keys(), (key, *each), strict=True)) for key, each in reached.items()],
    )
