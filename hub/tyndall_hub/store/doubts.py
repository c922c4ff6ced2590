"""Hours that are published, but under an alert that keeps them from speaking for the air."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import sqlalchemy as sa

from tyndall_hub.store import alerts, hours
from tyndall_hub.times import END_OF_TIME_S, Period
from tyndall_shared.hours import HOUR_S


def between(db: sa.Connection, start_s: int, end_s: int) -> list[Period]:
    """When nodes were under such an alert."""
    alert = alerts.table.c
    query = sa.select(alert.node, alert.since_s, alert.cleared_s).where(
        alert.in_doubt.is_(True),
        alert.since_s < end_s,
        alert.cleared_s.is_(None) | (alert.cleared_s > start_s),
    )
    return sorted(Period(key, start, end or END_OF_TIME_S) for key, start, end in db.execute(query))


def without(wide: pd.DataFrame, periods: Iterable[Period]) -> pd.DataFrame:
    """A table from `hours.wide`, with NaN in every hour that one of the periods touches."""
    values, times = wide.to_numpy(float, copy=True), wide.index.to_numpy()
    columns = {int(key): column for column, key in enumerate(wide.columns)}
    for key, start_s, end_s in periods:
        if key in columns and start_s < end_s:
            first, last = np.searchsorted(times, [start_s - HOUR_S + 1, end_s])
            values[first:last, columns[key]] = np.nan
    return pd.DataFrame(values, wide.index, wide.columns, copy=False)


def trusted(db: sa.Connection, start_s: int, end_s: int, keys: list[int]) -> pd.DataFrame:
    """Those nodes' PM2.5 by hour, without what is in doubt."""
    return without(hours.wide(db, start_s, end_s, keys=keys), between(db, start_s, end_s))


def trusted_sites(
    db: sa.Connection, start_s: int, end_s: int, sites: Sequence[int]
) -> pd.DataFrame:
    """Those sites' PM2.5 by hour, from the nodes that were not in doubt."""
    return hours.wide_of_sites(db, start_s, end_s, sites, without=between(db, start_s, end_s))
