"""The past of one node or a few: series for charts, the calendar and the daily pattern."""

import calendar
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import date, datetime, tzinfo
from statistics import fmean
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import sqlalchemy as sa
from pydantic import with_config

from tyndall_hub.store import hours, readings, rollups
from tyndall_hub.store.nodes import Node
from tyndall_hub.summaries import doubted_days
from tyndall_hub.web.views.base import DOCUMENTED, QueryError, View, numbers, utc_datetime
from tyndall_shared.hours import DAY_S, HOUR_S

MAX_COMPARED = 8
MAX_HOURLY_DAYS = 93  # A longer history comes as daily means.
MAX_HISTORY_DAYS = 20 * 366
MAX_DOWNLOAD_DAYS = 366
PATTERN_DAYS = 56
SERIES = (*readings.ESTIMATE, "pm25_raw")


class Statistics(NamedTuple):
    mean: float | None
    highest: float | None
    completeness: float


class Series(View):
    """One node's values [µg/m³], one for each `time`. A gap is null."""

    id: str
    name: str
    pm25: list[float | None]
    pm25_low: list[float | None]
    pm25_high: list[float | None]
    """With `pm25_low`, the 90 % interval. For a day, the mean of its hours' intervals."""
    pm25_raw: list[float | None]

    def statistics(self) -> Statistics:
        known = [value for value in self.pm25 if value is not None]
        if not known:
            return Statistics(None, None, 0.0)
        return Statistics(fmean(known), max(known), len(known) / len(self.pm25))


class History(View):
    step: Literal["hour", "day"]
    time: list[datetime] | list[date]
    """The start of each hour, or each local day. A day with under 18 hours is a gap."""
    nodes: list[Series]


@with_config(DOCUMENTED)
@dataclass(slots=True)
class Hour:
    """An hour as the node measured it. Concentrations are in µg/m³."""

    time: datetime
    """Its start."""
    pm25: float | None
    pm25_low: float | None
    pm25_high: float | None
    pm25_raw: float | None
    temperature: float | None
    """In °C."""
    humidity: float | None
    """Relative, in %."""
    flags: list[str]


class Pattern(View):
    """PM2.5 [µg/m³] by the network's hour of the day, over the node's last eight weeks."""

    hour: list[int]
    weekdays: list[float | None]
    """The median from Monday to Friday."""
    weekends: list[float | None]
    lower_quartile: list[float | None]
    upper_quartile: list[float | None]


@dataclass(frozen=True)
class Month:
    first: date
    # From Monday. A day of another month is 0.
    weeks: list[list[int]]
    # By day of the month, for the complete days [µg/m³].
    means: dict[int, float]
    doubtful: set[int]


def check_period(start_s: int, end_s: int, max_days: int) -> None:
    if end_s <= start_s:
        raise QueryError("The end must come after the start.")
    if end_s - start_s > max_days * DAY_S:
        raise QueryError(f"One request can cover at most {max_days:,} days.")


def history(db: sa.Connection, chosen: Sequence[Node], start_s: int, end_s: int) -> History:
    check_period(start_s, end_s, MAX_HISTORY_DAYS)
    keys = [node.key for node in chosen]
    if end_s - start_s > MAX_HOURLY_DAYS * DAY_S:
        offset_s = rollups.utc_offset_s(db)
        first, last = (utc_datetime(each + offset_s).date() for each in (start_s, end_s - 1))
        found = rollups.of_nodes.daily(db, keys, first, last)
        found = found[found["hours"] >= rollups.COMPLETE_HOURS]
        days = pd.date_range(first, last)
        slots = days.get_indexer(pd.Index(found["date"]))
        return History(
            step="day", time=list(days.date), nodes=_series(chosen, found, slots, len(days))
        )
    # Where clocks are half an hour from UTC, so are a node's hours.
    phase_s = (chosen[0].last_hour_s or 0) % HOUR_S
    times = range(start_s + (phase_s - start_s) % HOUR_S, end_s, HOUR_S)
    first_s = times.start - HOUR_S // 2
    found = hours.between(db, first_s, first_s + len(times) * HOUR_S, SERIES, keys)
    slots = (found["time"].to_numpy() - first_s) // HOUR_S
    return History(
        step="hour",
        time=[utc_datetime(each) for each in times],
        nodes=_series(chosen, found, slots, len(times)),
    )


def _series(
    chosen: Sequence[Node], found: pd.DataFrame, slots: np.ndarray, length: int
) -> list[Series]:
    every = []
    for node in chosen:
        own = found["node"].to_numpy() == node.key
        values = np.full((len(SERIES), length), np.nan)
        values[:, slots[own]] = found.loc[own, list(SERIES)].to_numpy().T
        columns = dict(zip(SERIES, numbers(values), strict=True))
        every.append(Series(id=node.id, name=node.name, **columns))
    return every


def measured_hours(db: sa.Connection, node: Node, start_s: int, end_s: int) -> list[Hour]:
    found = hours.of_node(db, node.key, start_s, end_s)
    columns = {name: numbers(found[name]) for name in hours.USUAL if name != "flags"}
    columns["time"] = list(map(utc_datetime, found["time"].tolist()))
    columns["flags"] = [flags.split() for flags in found["flags"].fillna("").tolist()]
    return list(map(Hour, *(columns[field.name] for field in fields(Hour))))


def flag_counts(db: sa.Connection, node: Node, start_s: int) -> Counter[str]:
    """How many hours since then had each flag."""
    found = hours.of_node(db, node.key, start_s, columns=["flags"])
    return Counter(flag for flags in found["flags"].dropna() for flag in flags.split())


def pattern(db: sa.Connection, node: Node, zone: tzinfo) -> Pattern:
    end_s = (node.last_hour_s or 0) + HOUR_S
    found = hours.of_node(db, node.key, end_s - PATTERN_DAYS * DAY_S, end_s, ["pm25"])
    local = pd.to_datetime(found["time"].to_numpy(), unit="s", utc=True).tz_convert(zone)
    pm25, weekend = pd.Series(found["pm25"].to_numpy(), local.hour), local.day_of_week >= 5

    def quantile(values: "pd.Series[float]", share: float) -> list[float | None]:
        return numbers(values.groupby(level=0).quantile(share).reindex(range(24)))

    return Pattern(
        hour=list(range(24)),
        weekdays=quantile(pm25[~weekend], 0.5),
        weekends=quantile(pm25[weekend], 0.5),
        lower_quartile=quantile(pm25, 0.25),
        upper_quartile=quantile(pm25, 0.75),
    )


def months(db: sa.Connection, node: Node, first: date, last: date) -> list[Month]:
    """A calendar of the months from `first` to `last` in which the node measured anything."""
    found = rollups.of_nodes.daily(db, [node.key], first, last)
    doubted = doubted_days(db, rollups.of_nodes, first, last).get(node.key, [])
    shown: dict[date, Month] = {}
    for day, count, mean in zip(found["date"].dt.date, found["hours"], found["pm25"], strict=True):
        start = day.replace(day=1)
        if start not in shown:
            shown[start] = Month(start, calendar.monthcalendar(day.year, day.month), {}, set())
        if count >= rollups.COMPLETE_HOURS:
            shown[start].means[day.day] = mean
        if any(began <= day <= ended for began, ended in doubted):
            shown[start].doubtful.add(day.day)
    return list(shown.values())
