"""Sums by local day and month, kept in step with the hours so that long views stay quick.

A day runs from midnight to midnight in local standard time, as regulators count it, so it always
has 24 hours.
"""

import time
from collections.abc import Collection, Iterable
from datetime import date, timedelta
from functools import cache
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from tyndall_hub.store import hours, nodes, notes
from tyndall_hub.store.tables import Query, frame, metadata, upsert_many
from tyndall_shared.hours import COMPLETE_SHARE, DAY_S

if TYPE_CHECKING:
    import pandas as pd

COMPLETE_HOURS = round(24 * COMPLETE_SHARE)
EPOCH = date(1970, 1, 1)
MEANS = (*hours.ESTIMATE, "pm25_raw", "temperature", "humidity")

# A daily mean above this is over the limit [µg/m³]: the WHO's guideline of 2021, the US standard
# of 35, to which means are rounded, and the EU's limit from 2030. The last digits absorb the
# rounding error of a mean that is exactly at a limit.
DAILY_LIMITS = {"over_who": 15.000001, "over_us": 35.499999, "over_eu": 25.000001}


def _rollup_table(name: str, *columns: sa.Column[Any]) -> sa.Table:
    return sa.Table(
        name,
        metadata,
        sa.Column("node", sa.Integer, primary_key=True),
        sa.Column("day", sa.Integer, primary_key=True),  # The first, counted from 1970.
        sa.Column("hours", sa.Integer, nullable=False),  # Those that have `pm25`.
        *columns,
        sqlite_with_rowid=False,
    )


days = _rollup_table(
    "days", *(sa.Column(name, sa.Double) for name in MEANS), sa.Column("highest_hour", sa.Double)
)
months = _rollup_table(
    "months",
    sa.Column("complete_days", sa.Integer, nullable=False),
    sa.Column("hourly_sum", sa.Double),
    sa.Column("highest_hour", sa.Double),
    sa.Column("highest_day", sa.Double),
    *(sa.Column(name, sa.Integer, nullable=False) for name in DAILY_LIMITS),
)
# Days whose hours have changed since they were summed up.
stale = sa.Table(
    "stale_days",
    metadata,
    sa.Column("node", sa.Integer, primary_key=True),
    sa.Column("day", sa.Integer, primary_key=True),
    sqlite_with_rowid=False,
)


def day_number(day: date) -> int:
    return (day - EPOCH).days


def utc_offset_s(db: sa.Connection) -> int:
    """How far the local days are ahead of UTC. It is the machine's offset until one is set."""
    return int(notes.get(db, "utc_offset_s", -time.timezone))


def days_span_s(db: sa.Connection, first: date, last: date) -> tuple[int, int]:
    """The start of the local day `first`, and the end of `last`."""
    offset_s = utc_offset_s(db)
    return day_number(first) * DAY_S - offset_s, (day_number(last) + 1) * DAY_S - offset_s


def has_utc_offset(db: sa.Connection, offset_s: int) -> bool:
    return bool(notes.get(db, "utc_offset_s") == offset_s)


def set_utc_offset(db: sa.Connection, offset_s: int) -> None:
    """Sum everything up afresh, unless the days already have that offset."""
    if not has_utc_offset(db, offset_s):
        notes.put(db, "utc_offset_s", offset_s)
        for table in (days, months, stale):
            db.execute(table.delete())
        day = (hours.table.c.time + offset_s) // DAY_S
        every_day = sa.select(hours.table.c.node, day).distinct()
        db.execute(stale.insert().from_select(stale.c.keys(), every_day))
        refresh(db)


def daily(
    db: sa.Connection,
    first: date = date.min,
    last: date = date.max,
    keys: Collection[int] | None = None,
) -> "pd.DataFrame":
    """The days from `first` to `last` that have any hour, by node and date.

    The columns are `node`, `date`, `hours`, the `MEANS`, `highest_hour`, and 0 or 1 for each of
    `DAILY_LIMITS`. A mean is representative only if `hours` is at least `COMPLETE_HOURS`.
    """
    over = (_over(limit).label(name) for name, limit in DAILY_LIMITS.items())
    return _read(db, sa.select(days, *over), days, first, last, keys)


def monthly(
    db: sa.Connection,
    first: date = date.min,
    last: date = date.max,
    keys: Collection[int] | None = None,
) -> "pd.DataFrame":
    """The months that begin from `first` to `last`, by node and date."""
    return _read(db, sa.select(months), months, first, last, keys)


def mark_stale(db: sa.Connection, changed: Iterable[tuple[int, int]]) -> None:
    """Note the days that those (key, time) pairs fall on, for `refresh` to sum up."""
    offset_s = notes.get(db, "utc_offset_s")
    if offset_s is None:
        notes.put(db, "utc_offset_s", offset_s := utc_offset_s(db))
    touched = {(key, (time_s + offset_s) // DAY_S) for key, time_s in changed}
    upsert_many(db, stale, [{"node": key, "day": day} for key, day in sorted(touched)])


def refresh(db: sa.Connection) -> None:
    """Sum up the stale days and their months, and find where those nodes' records start and end."""
    touched = {(key, month_bounds(day)) for key, day in db.execute(sa.select(stale)).all()}
    if not touched:
        return
    if db.dialect.name == "postgresql":
        # Its planner cannot tell how few hours a day has, and would scan the whole record.
        for method in ("enable_hashjoin", "enable_mergejoin", "jit"):
            db.exec_driver_sql(f"SET LOCAL {method} = off")
    db.execute(days.delete().where(sa.tuple_(days.c.node, days.c.day).in_(sa.select(stale))))
    db.execute(days.insert().from_select(days.c.keys(), _sum_stale_days(utc_offset_s(db))))
    db.execute(stale.delete())
    for (start, end), group in groupby(sorted(touched, key=itemgetter(1)), itemgetter(1)):
        keys = [key for key, _ in group]
        db.execute(
            months.delete().where(months.c.day == start, nodes.among(db, months.c.node, keys))
        )
        sums = _sum_month(start, end).where(nodes.among(db, days.c.node, keys))
        db.execute(months.insert().from_select(months.c.keys(), sums))
    own_times = (
        sa.select(hours.table.c.time).where(hours.table.c.node == nodes.table.c.key).limit(1)
    )
    db.execute(
        nodes.table.update()
        .where(nodes.among(db, nodes.table.c.key, {key for key, _ in touched}))
        .values(
            first_hour_s=own_times.order_by(hours.table.c.time).scalar_subquery(),
            last_hour_s=own_times.order_by(hours.table.c.time.desc()).scalar_subquery(),
        )
    )


def _sum_stale_days(offset_s: int) -> Query:
    hour, start_s = hours.table.c, sa.cast(stale.c.day, sa.BigInteger) * DAY_S - offset_s
    on_that_day = (
        (hour.node == stale.c.node) & (hour.time >= start_s) & (hour.time < start_s + DAY_S)
    )
    means = (sa.func.avg(hour[name]) for name in MEANS)
    # An outer join, so that SQLite starts from the few stale days and not from all the hours.
    return (
        sa.select(stale, sa.func.count(hour.pm25), *means, sa.func.max(hour.pm25))
        .select_from(stale.outerjoin(hours.table, on_that_day))
        .group_by(*stale.c)
        .having(sa.func.count(hour.time) > 0)
    )


def _sum_month(start: int, end: int) -> Query:
    complete_mean = sa.case((days.c.hours >= COMPLETE_HOURS, days.c.pm25))
    return (
        sa.select(
            days.c.node,
            sa.literal(start),
            sa.func.sum(days.c.hours),
            sa.func.count(complete_mean),
            sa.func.sum(days.c.pm25 * days.c.hours),
            sa.func.max(days.c.highest_hour),
            sa.func.max(complete_mean),
            *(sa.func.sum(_over(limit)) for limit in DAILY_LIMITS.values()),
        )
        .where(days.c.day >= start, days.c.day < end)
        .group_by(days.c.node)
    )


def _over(limit: float) -> sa.ColumnElement[int]:
    """An incomplete day counts if it is over even with its gaps as 0 (40 CFR 50, appendix N)."""
    complete = (days.c.hours >= COMPLETE_HOURS) & (days.c.pm25 > limit)
    return sa.case((complete | (days.c.pm25 * days.c.hours > 24 * limit), 1), else_=0)


@cache
def month_bounds(day: int) -> tuple[int, int]:
    """The first day of that day's month, and of the next."""
    first = (EPOCH + timedelta(day)).replace(day=1)
    return day_number(first), day_number((first + timedelta(31)).replace(day=1))


def _read(
    db: sa.Connection,
    query: Query,
    table: sa.Table,
    first: date,
    last: date,
    keys: Collection[int] | None,
) -> "pd.DataFrame":
    wanted = table.c.day.between(day_number(first), day_number(last))
    query = query.where(nodes.among(db, table.c.node, keys), wanted)
    found = frame(db, query.order_by(table.c.node, table.c.day))
    found["day"] = found["day"].to_numpy("int64").astype("datetime64[D]")
    return found.rename(columns={"day": "date"})
