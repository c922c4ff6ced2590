"""Means, completeness and days over the limits, by local day, month or year."""

import time
from collections.abc import Collection
from datetime import date, timedelta

import numpy as np
import pandas as pd
import sqlalchemy as sa

from tyndall_hub.store import doubts, exclusions, rollups
from tyndall_hub.store.deployments import Deployments
from tyndall_hub.store.rollups import Rollups
from tyndall_hub.times import CalendarUnit
from tyndall_shared.hours import COMPLETE_SHARE, DAY_S, HOUR_S

COLUMNS = (
    *("date", "hours", "completeness", "complete", "mean"),
    *("highest_hour", "highest_day", "complete_days", *rollups.DAILY_LIMITS, "mean_over"),
    "doubtful",
)
# For a year's mean [µg/m³]: the WHO's guideline, the US standard and the EU's limit from 2030.
ANNUAL_LIMITS = {"who": 5.0, "us": 9.0, "eu": 10.0}

FREQUENCIES = {"day": "D", "month": "M", "year": "Y"}  # As NumPy and pandas name them.


def summarise(
    db: sa.Connection,
    of: Rollups,
    keys: Collection[int],
    period: CalendarUnit,
    first: date = date.min,
    last: date = date.max,
    now_s: float | None = None,
) -> pd.DataFrame:
    """`site` or `node`, and `COLUMNS`, for whole periods that touch the days `first` to `last`.

    `date` is the period's first day. `completeness` is the share of its hours so far that have a
    value, and only a `complete` one has a representative `mean`. `highest_day` is among the
    complete days, and the `over_` columns count days. `mean_over` names the `ANNUAL_LIMITS` that
    a complete year's mean is above. In some of a `doubtful` period, the node was not trusted.
    """
    if period == "day":
        table = of.daily(db, keys, first, last).rename(columns={"pm25": "mean"})
        complete = table["hours"] >= rollups.COMPLETE_HOURS
        table["complete_days"] = complete.astype(int)
        table["highest_day"] = table["mean"].where(complete)
    else:
        if period == "year":
            first, last = first.replace(month=1), last.replace(month=12, day=1)
        table = of.monthly(db, keys, first.replace(day=1), last)
        table = _by_year(table, of.subject) if period == "year" else table
        table["mean"] = table["hourly_sum"] / table["hours"].astype(float)
    local_now_s = (time.time() if now_s is None else now_s) + rollups.utc_offset_s(db)
    starts = table["date"].to_numpy().astype(f"datetime64[{FREQUENCIES[period]}]")
    start_s, end_s = (each.astype("datetime64[s]").astype(int) for each in (starts, starts + 1))
    hours = table["hours"].to_numpy(int)
    elapsed = (np.minimum(end_s, local_now_s) - start_s) // HOUR_S
    table["completeness"] = hours / np.maximum(elapsed, hours).clip(min=1)
    table["complete"] = hours >= COMPLETE_SHARE * (end_s - start_s) / HOUR_S
    table["mean_over"] = ""
    if period == "year":
        table["mean_over"] = [
            " ".join(name for name, limit in ANNUAL_LIMITS.items() if round(mean, 1) > limit)
            for mean in table["mean"].where(table["complete"])
        ]
    first_days = starts.astype("datetime64[D]").tolist()
    last_days = ((starts + 1).astype("datetime64[D]") - 1).tolist()
    doubted = doubted_days(db, of, min(first_days), max(last_days)) if first_days else {}
    table["doubtful"] = [
        key in doubted and any(began <= end and ended >= start for began, ended in doubted[key])
        for key, start, end in zip(table[of.subject].tolist(), first_days, last_days, strict=True)
    ]
    return table[[of.subject, *COLUMNS]]


def doubted_days(
    db: sa.Connection, of: Rollups, first: date, last: date
) -> dict[int, list[tuple[date, date]]]:
    """By key, the first and last local day of each time that a node's values were not trusted.

    Only those that touch the days from `first` to `last`.
    """
    start_s, end_s = rollups.days_span_s(db, first, last)
    found: dict[int, list[tuple[date, date]]] = {}
    doubted: list[tuple[int, int, int]] = list(doubts.between(db, start_s, end_s))
    doubted += [each.period for each in exclusions.between(db, start_s, end_s)]
    if doubted and of is rollups.of_sites:
        deployments = Deployments(db)
        doubted = [
            (stay.site, max(from_s, stay.start_s), min(until_s, stay.end_s))
            for key, from_s, until_s in doubted
            for stay in deployments.of_node(key)
        ]
    for key, from_s, until_s in doubted:
        if from_s < until_s:
            began, ended = (
                first + timedelta((time_s - start_s) // DAY_S)
                for time_s in (from_s, min(until_s, end_s) - 1)
            )
            found.setdefault(key, []).append((began, ended))
    return found


def _by_year(months: pd.DataFrame, subject: str) -> pd.DataFrame:
    years = months.assign(date=months["date"].to_numpy().astype("datetime64[Y]"))
    rules = {
        **dict.fromkeys(("hours", "hourly_sum", "complete_days", *rollups.DAILY_LIMITS), "sum"),
        **dict.fromkeys(("highest_hour", "highest_day"), "max"),
    }
    return years.groupby([subject, "date"], as_index=False).agg(rules)
