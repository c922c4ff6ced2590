"""The hourly record: its tables, and the ways to read it. `ingest` writes it."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from tyndall_hub.store import nodes
from tyndall_hub.store.tables import Query, fetch, frame, metadata
from tyndall_shared.channels import CLIMATE, PARTICLES
from tyndall_shared.hours import DAY_S, HOUR_S

if TYPE_CHECKING:
    import pandas as pd

ESTIMATE = ("pm25", "pm25_low", "pm25_high")
OTHER_CHANNELS = tuple(channel for channel in PARTICLES if channel != "pm25")
NUMBERS = (*ESTIMATE, "pm25_raw", *CLIMATE, *OTHER_CHANNELS)
# `flags` are separated by spaces.
TEXTS = ("sensor", "serial_number", "model", "flags")
COLUMNS = (*NUMBERS, *TEXTS)
# What no new calibration changes.
MEASURED = ("pm25_raw", *CLIMATE, *OTHER_CHANNELS, "sensor", "serial_number")
USUAL = (*ESTIMATE, "pm25_raw", *CLIMATE, "flags")

END_OF_TIME_S = 2**40


def _hours_table(name: str) -> sa.Table:
    # There is no index by time, which would halve the rate of writing. Queries for all nodes
    # look each node up in the primary key instead.
    return sa.Table(
        name,
        metadata,
        sa.Column("node", sa.Integer, primary_key=True),
        sa.Column("time", sa.BigInteger, primary_key=True),
        *(sa.Column(column, sa.Double) for column in NUMBERS),
        *(sa.Column(column, sa.Text) for column in TEXTS),
        sqlite_with_rowid=False,
    )


table = _hours_table("hours")
# Hours whose time no clock vouched for. Only the export reads them.
unverified = _hours_table("doubtful_hours")

# The first flag of an hour that came from a wide table, and so has only `pm25`.
IMPORTED = "imported"
IS_IMPORTED = sa.func.substr(
    sa.func.coalesce(table.c.flags, sa.text("''")), sa.text("1"), sa.text(str(len(IMPORTED)))
) == sa.text(f"'{IMPORTED}'")


def of_node(
    db: sa.Connection,
    key: int,
    start_s: int = 0,
    end_s: int = END_OF_TIME_S,
    columns: Sequence[str] = USUAL,
) -> "pd.DataFrame":
    """The hours that one node has, oldest first: `time` and the columns."""
    return frame(db, _of_node(table, key, start_s, end_s, columns)).astype({"time": "int64"})


def rows_of_node(
    db: sa.Connection, key: int, start_s: int, end_s: int, source: sa.Table = table
) -> Sequence[Sequence[Any]]:
    """The same as plain rows of `time` and all `COLUMNS`."""
    return fetch(db, _of_node(source, key, start_s, end_s, COLUMNS))


def between(
    db: sa.Connection,
    start_s: int,
    end_s: int,
    columns: Sequence[str] = USUAL,
    keys: Collection[int] | None = None,
) -> "pd.DataFrame":
    """The hours of those nodes or all, in no order: `node` (its key), `time` and the columns."""
    query = sa.select(table.c.node, table.c.time, *(table.c[name] for name in columns)).where(
        nodes.among(db, table.c.node, keys), table.c.time >= start_s, table.c.time < end_s
    )
    return frame(db, query).astype({"node": "int64", "time": "int64"})


def at(db: sa.Connection, hour_s: int, columns: Sequence[str] = USUAL) -> "pd.DataFrame":
    """Each node's hour that starts within 30 minutes of `hour_s`, indexed by key."""
    found = between(db, hour_s - HOUR_S // 2 + 1, hour_s + HOUR_S // 2 + 1, columns)
    return found.drop_duplicates("node").set_index("node")


def latest(db: sa.Connection, keys: Collection[int] | None = None) -> dict[int, dict[str, Any]]:
    """Each node's newest hour however old, by key: `time` and the `USUAL` columns."""
    node = nodes.table.c
    newest = (table.c.node == node.key) & (table.c.time == node.last_hour_s)
    query = sa.select(node.key, table.c.time, *(table.c[name] for name in USUAL))
    # With an inner join, SQLite reads every hour instead of one for each node.
    query = query.outerjoin(table, newest).where(nodes.among(db, node.key, keys))
    return {row["key"]: dict(row) for row in db.execute(query).mappings() if row["time"]}


def wide(
    db: sa.Connection,
    start_s: int,
    end_s: int,
    column: str = "pm25",
    keys: Sequence[int] | None = None,
) -> "pd.DataFrame":
    """One number by UTC hour [Unix s] and node key, with a row for every hour and NaN for gaps.

    A node whose hours start between UTC's, as in India, counts for the nearest.
    """
    import numpy as np
    import pandas as pd

    keys = sorted(nodes.keys(db).values()) if keys is None else keys
    times = np.arange(-(-start_s // HOUR_S) * HOUR_S, end_s, HOUR_S)
    values = np.full((len(times), len(keys)), np.nan)
    if len(times):
        first_s = int(times[0]) - HOUR_S // 2 + 1
        # A few nodes at a time, so that the rows in memory stay few beside the result.
        step = max(25_000 // len(times), 1)
        for offset in range(0, len(keys), step):
            some = keys[offset : offset + step]
            found = between(db, first_s, first_s + len(times) * HOUR_S, [column], some)
            places = offset + pd.Index(some).get_indexer(pd.Index(found["node"]))
            values[(found["time"].to_numpy() - first_s) // HOUR_S, places] = found[column]
    return pd.DataFrame(values, pd.Index(times, name="time"), pd.Index(keys, name="node"))


def span(db: sa.Connection) -> tuple[int, int] | None:
    """The start of the first stored hour and the end of the last."""
    ends = sa.func.min(nodes.table.c.first_hour_s), sa.func.max(nodes.table.c.last_hour_s)
    first_s, last_s = db.execute(sa.select(*ends)).one()
    return None if first_s is None else (first_s, last_s + HOUR_S)


def received_times(db: sa.Connection, key: int, start_s: int, end_s: int) -> Sequence[int]:
    """The verified hours that came from the node itself."""
    hour = table.c
    within = hour.node == key, hour.time >= start_s, hour.time < end_s
    return db.scalars(sa.select(hour.time).where(*within, ~IS_IMPORTED)).all()


def daily_models(
    db: sa.Connection, start_s: int, end_s: int, keys: Collection[int]
) -> "pd.DataFrame":
    """`node`, `time` and `model` of the last hour in each UTC day, in that order."""
    hour = table.c
    query = sa.select(hour.node, hour.time, hour.model).where(
        nodes.among(db, hour.node, keys),
        hour.time >= start_s,
        hour.time < end_s,
        hour.time % DAY_S >= 23 * HOUR_S,
        hour.model.is_not(None),
    )
    return frame(db, query.order_by(hour.node, hour.time))


def count_unverified(db: sa.Connection, keys: Collection[int], start_s: int, end_s: int) -> int:
    wanted = (
        nodes.among(db, unverified.c.node, keys),
        unverified.c.time >= start_s,
        unverified.c.time < end_s,
    )
    return db.scalar(sa.select(sa.func.count()).where(*wanted)) or 0


def _of_node(source: sa.Table, key: int, start_s: int, end_s: int, columns: Sequence[str]) -> Query:
    query = sa.select(source.c.time, *(source.c[name] for name in columns)).order_by(source.c.time)
    return query.where(source.c.node == key, source.c.time >= start_s, source.c.time < end_s)
