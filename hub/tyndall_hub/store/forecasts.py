"""What was forecast in the last days, and the sums from which the running score comes."""

from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from tyndall_hub.store.tables import fetch, metadata, upsert

# In `scores`, the sum over all real nodes. No node has this key.
NETWORK = 0

table = sa.Table(
    "forecasts",
    metadata,
    # The start of the last known hour.
    sa.Column("time", sa.BigInteger, primary_key=True),
    sa.Column("site", sa.Integer, primary_key=True),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("model", sa.Text),
    sa.Column("flags", sa.Text, nullable=False),
    sa.Column("level", sa.Double, nullable=False),
    sa.Column("neighbours", sa.Integer, nullable=False),
    sa.Column("weather", sa.Boolean, nullable=False),
    # Little-endian float32 [hour ahead, (value, low, high, exceedance)]: a row for each hour
    # would take ten times the room.
    sa.Column("hours", sa.LargeBinary, nullable=False),
)
scores = sa.Table(
    "forecast_scores",
    metadata,
    sa.Column("site", sa.Integer, primary_key=True),
    # The start of the UTC day on which the forecasts were made.
    sa.Column("time", sa.BigInteger, primary_key=True),
    # Little-endian float32 [(count, squared error, persistence's, count in interval), hour ahead].
    sa.Column("sums", sa.LargeBinary, nullable=False),
)


def add(db: sa.Connection, rows: Sequence[Mapping[str, Any]]) -> None:
    upsert(db, table, rows)


def nodes_forecast_from(db: sa.Connection, time_s: int) -> set[int]:
    return set(db.scalars(sa.select(table.c.site).where(table.c.time == time_s)))


def newest(db: sa.Connection, key: int, times_s: Sequence[int]) -> sa.RowMapping | None:
    """The node's forecast from the latest of those hours that has one."""
    query = sa.select(table).where(table.c.time.in_(times_s), table.c.site == key)
    return db.execute(query.order_by(table.c.time.desc())).mappings().first()


def first_time(db: sa.Connection, from_s: int) -> int | None:
    query = sa.select(table.c.time).where(table.c.time >= from_s).order_by(table.c.time)
    return next(iter(db.scalars(query.limit(1)).all()), None)


def between(db: sa.Connection, start_s: int, end_s: int) -> list[tuple[int, int, bytes]]:
    """Each forecast's node, time and hours."""
    query = sa.select(table.c.site, table.c.time, table.c.hours)
    return fetch(db, query.where(table.c.time >= start_s, table.c.time < end_s))


def put_scores(db: sa.Connection, day_s: int, sums: Mapping[int, bytes]) -> None:
    upsert(db, scores, [{"site": key, "time": day_s, "sums": each} for key, each in sums.items()])


def daily_scores(db: sa.Connection, key: int) -> list[tuple[int, bytes]]:
    return fetch(db, sa.select(scores.c.time, scores.c.sums).where(scores.c.site == key))


def expire(db: sa.Connection, forecasts_before_s: int, scores_before_s: int) -> None:
    db.execute(table.delete().where(table.c.time < forecasts_before_s))
    db.execute(scores.delete().where(scores.c.time < scores_before_s))
