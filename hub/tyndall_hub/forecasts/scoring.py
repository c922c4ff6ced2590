"""Forecasts against the hours that came, and against repeating the last known hour."""

from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from tyndall_hub.forecasts.outlook import STORED, VALUES
from tyndall_hub.store import Store, forecasts, hours, nodes
from tyndall_shared.arrays import Doubles
from tyndall_shared.hours import DAY_S, FORECAST_HOURS, HOUR_S

# Forecasts are scored afresh while they are kept, so hours that arrive days late still count.
FORECAST_DAYS = 7
SCORE_DAYS = 30


class RunningScore(NamedTuple):
    """Over `hours` forecast hours, made on `days` days since `since_s`. Errors are in µg/m³.

    `coverage` is the share that fell in the 90 % interval. `by_horizon` has the `rmse` and the
    `persistence_rmse` for each number of hours ahead that has been scored.
    """

    since_s: int
    days: int
    hours: int
    rmse: float
    persistence_rmse: float
    coverage: float
    by_horizon: dict[int, tuple[float, float]]


def score(db: sa.Connection, key: int | None = None) -> RunningScore | None:
    """One node's running score, or that of all real nodes. None until an hour has been scored."""
    daily = forecasts.daily_scores(db, forecasts.NETWORK if key is None else key)
    if not daily:
        return None
    sums = np.array([np.frombuffer(each, STORED) for _, each in daily], float).sum(axis=0)
    count, error, persistence, inside = sums.reshape(4, FORECAST_HOURS)
    total = count.sum()
    return RunningScore(
        since_s=min(day_s for day_s, _ in daily),
        days=len(daily),
        hours=int(total),
        rmse=float(np.sqrt(error.sum() / total)),
        persistence_rmse=float(np.sqrt(persistence.sum() / total)),
        coverage=float(inside.sum() / total),
        by_horizon={
            ahead: (float(np.sqrt(own / n)), float(np.sqrt(repeated / n)))
            for ahead, (n, own, repeated) in enumerate(
                zip(count, error, persistence, strict=True), 1
            )
            if n
        },
    )


def update_scores(store: Store, now_s: float) -> None:
    """Score every forecast that is kept, then drop the old ones."""
    day_s = 0
    with store.read() as db:
        real = {node.key for node in nodes.every(db) if not node.simulated}
    while True:
        with store.read() as db:
            if (first_s := forecasts.first_time(db, day_s)) is None:
                break
            day_s = first_s // DAY_S * DAY_S
            sums = _sums_of_day(db, day_s)
        if of_real := [each for key, each in sums.items() if key in real]:
            sums[forecasts.NETWORK] = np.sum(of_real, axis=0)
        with store.write() as db:
            stored = {key: each.astype(STORED).tobytes() for key, each in sums.items()}
            forecasts.put_scores(db, day_s, stored)
        day_s += DAY_S
    today_s = int(now_s) // DAY_S * DAY_S
    with store.write() as db:
        forecasts.expire(db, today_s - FORECAST_DAYS * DAY_S, today_s - SCORE_DAYS * DAY_S)


def _sums_of_day(db: sa.Connection, day_s: int) -> dict[int, Doubles]:
    made_for, times_s, stored = zip(*forecasts.between(db, day_s, day_s + DAY_S), strict=True)
    keys, columns = np.unique(made_for, return_inverse=True)
    forecast = np.frombuffer(b"".join(stored), STORED).reshape(-1, FORECAST_HOURS, len(VALUES))
    value, low, high, _ = np.moveaxis(forecast, -1, 0)
    end_s = day_s + DAY_S + FORECAST_HOURS * HOUR_S
    measured = hours.wide(db, day_s, end_s, keys=keys.tolist()).to_numpy(np.float32)
    origins = (np.array(times_s) - day_s) // HOUR_S
    came = measured[origins[:, None] + np.arange(1, FORECAST_HOURS + 1), columns[:, None]]
    last_known = measured[origins, columns][:, None]
    scored = np.isfinite(came + last_known + value)
    terms = scored, (value - came) ** 2, (last_known - came) ** 2, (low <= came) & (came <= high)
    sums = np.zeros((len(keys), len(terms), FORECAST_HOURS))
    for place, term in enumerate(terms):
        np.add.at(sums[:, place], columns, np.where(scored, term, 0.0))
    return {key: each for key, each in zip(keys.tolist(), sums, strict=True) if each[0].any()}
