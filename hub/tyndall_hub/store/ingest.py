"""Writing hours, together with all that is derived from them."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from tyndall_hub.store import hours, nodes, rollups
from tyndall_hub.store.tables import fetch, upsert_many


def add_hours(
    db: sa.Connection,
    rows: Sequence[Mapping[str, Any]],
    *,
    only_over: sa.ColumnElement[bool] | None = None,
    kept: Collection[str] = (),
    refresh: bool = True,
) -> None:
    """Store hours, each replacing the one at its time unless that fails the test `only_over`.

    All have `node` (its key), `time`, and the same ones of `hours.COLUMNS`, with None for missing.
    A replaced hour loses all but its `kept` columns. Without `refresh`, the days and months wait
    for a later `rollups.refresh`.
    """
    distinct = {(row["node"], row["time"]): row for row in rows}
    # In the order of the primary key, each page of it is looked up once.
    upsert_many(db, hours.table, [distinct[key] for key in sorted(distinct)], only_over, kept)
    rollups.mark_stale(db, distinct)
    if refresh:
        rollups.refresh(db)


def add_unverified_hours(db: sa.Connection, rows: Sequence[Mapping[str, Any]]) -> None:
    distinct = {(row["node"], row["time"]): row for row in rows}
    upsert_many(db, hours.unverified, list(distinct.values()))


def remove_hours(db: sa.Connection, table: sa.Table, times: Collection[tuple[int, int]]) -> None:
    """Delete those (key, time) pairs. The days and months wait for `rollups.refresh`."""
    if times:
        which = table.c.node == sa.bindparam("key"), table.c.time == sa.bindparam("time_s")
        db.execute(table.delete().where(*which), [{"key": k, "time_s": t} for k, t in times])
        if table is hours.table:
            rollups.mark_stale(db, times)


def among_unverified(db: sa.Connection, times: set[tuple[int, int]]) -> set[tuple[int, int]]:
    """Those (key, time) pairs at which there is an unverified hour."""
    if not times:
        return times
    keys, times_s = zip(*times, strict=True)
    hour = hours.unverified.c
    near = nodes.among(db, hour.node, set(keys)), hour.time.between(min(times_s), max(times_s))
    return times.intersection(fetch(db, sa.select(hour.node, hour.time).where(*near)))
