"""Summaries by local day, month or year, within the size that one answer may have."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass, fields

import sqlalchemy as sa
from pydantic import with_config

from tyndall_hub.store import rollups
from tyndall_hub.store.nodes import Node
from tyndall_hub.summaries import summarise
from tyndall_hub.times import CalendarUnit
from tyndall_hub.web.views.base import DOCUMENTED, QueryError, numbers, utc_datetime

MAX_ROWS = 12_000
# A year is added up from its months, so it costs twelve rows.
_ROWS_PER_PERIOD = {"day": 1, "month": 1, "year": 12}


@with_config(DOCUMENTED)
@dataclass(slots=True)
class Summary:
    """One node over one period. Concentrations are in µg/m³."""

    node: str
    name: str
    simulated: bool
    date: datetime.date
    """The period's first day, in the network's standard time."""
    hours: int
    completeness: float
    """The share of the period's hours so far that have a value."""
    complete: bool
    """At least 75 % of the whole period was measured, so `mean` represents it."""
    mean: float | None
    highest_hour: float | None
    highest_day: float | None
    complete_days: int
    over_who: int
    """Days over the WHO's guideline of 15."""
    over_us: int
    """Days over the US standard of 35."""
    over_eu: int
    """Days over the EU's limit of 25, which applies from 2030."""
    doubtful: bool
    """For some of the period the node was stuck, drifting, failing or out of service."""


def local_date(db: sa.Connection, time_s: float) -> datetime.date:
    return utc_datetime(time_s + rollups.utc_offset_s(db)).date()


def summaries(
    db: sa.Connection,
    chosen: Sequence[Node],
    period: CalendarUnit,
    first: datetime.date,
    last: datetime.date,
    now_s: float,
) -> list[Summary]:
    if last < first:
        raise QueryError("The last day must not come before the first.")
    years = last.year - first.year
    periods = {
        "day": (last - first).days,
        "month": 12 * years + last.month - first.month,
        "year": years,
    }[period] + 1
    if periods > 1 and len(chosen) * periods * _ROWS_PER_PERIOD[period] > MAX_ROWS:
        raise QueryError("That is too much for one request. Ask for fewer sensors or less time.")
    by_key = {node.key: node for node in chosen}
    table = summarise(db, rollups.of_nodes, by_key, period, first, last, now_s)
    if table.empty:
        return []
    columns = {name: table[name].tolist() for name in table.columns if name != "date"}
    columns["date"] = table["date"].to_numpy("datetime64[D]").tolist()
    columns["completeness"] = numbers(table["completeness"], 4)
    for name in ("mean", "highest_hour", "highest_day"):
        columns[name] = numbers(table[name])
    owners = [by_key[key] for key in columns["node"]]
    columns["node"] = [node.id for node in owners]
    columns["name"] = [node.name for node in owners]
    columns["simulated"] = [node.simulated for node in owners]
    return list(map(Summary, *(columns[field.name] for field in fields(Summary))))
