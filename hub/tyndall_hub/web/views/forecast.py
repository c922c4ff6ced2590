"""A node's forecast, with the score of its earlier ones."""

from datetime import datetime
from typing import Literal

import sqlalchemy as sa

from tyndall_hub import forecasts
from tyndall_hub.store.nodes import Node
from tyndall_hub.web.views.base import View, numbers, utc_datetime


class ForecastHour(View):
    """Concentrations are in µg/m³."""

    time: datetime
    """The hour's start."""
    pm25: float
    pm25_low: float
    pm25_high: float
    exceedance: float
    """The chance, from 0 to 1, that the hour is above the forecast's `level`."""


class Score(View):
    """Earlier forecasts against the hours that came, from 1 to 24 hours ahead."""

    since: datetime
    hours: int
    rmse: float
    """In µg/m³."""
    persistence_rmse: float
    """The error of repeating the last known hour."""
    coverage: float
    """The share of hours that fell in the 90 % interval."""
    by_horizon: dict[int, tuple[float, float]]
    """`rmse` and `persistence_rmse` for each number of hours ahead."""


class Forecast(View):
    hours: list[ForecastHour] = []  # noqa: RUF012  Pydantic copies it.
    """Empty if there is no current forecast."""
    level: float | None = None
    source: Literal["hub", "node"] | None = None
    neighbours: int = 0
    """How many other nodes informed it."""
    weather: bool = False
    """It used weather from Open-Meteo.com, which must be credited (CC BY 4.0)."""
    flags: list[str] = []  # noqa: RUF012
    score: Score | None = None


def forecast(db: sa.Connection, node: Node, now_s: float) -> Forecast:
    score = score_of(forecasts.score(db, node.key))
    outlook = forecasts.current(db, node, now_s)
    if outlook is None:
        return Forecast(score=score)
    hours = [
        ForecastHour(
            time=utc_datetime(start_s), pm25=pm25, pm25_low=low, pm25_high=high, exceedance=over
        )
        for start_s, (pm25, low, high, over) in zip(
            outlook.starts_s, numbers(outlook.hours), strict=True
        )
    ]
    return Forecast(
        hours=hours,
        level=outlook.level,
        source=outlook.source,
        neighbours=outlook.neighbours,
        weather=outlook.weather,
        flags=outlook.flags,
        score=score,
    )


def score_of(score: forecasts.RunningScore | None) -> Score | None:
    if score is None:
        return None
    return Score(
        since=utc_datetime(score.since_s),
        hours=score.hours,
        rmse=round(score.rmse, 2),
        persistence_rmse=round(score.persistence_rmse, 2),
        coverage=round(score.coverage, 3),
        by_horizon={ahead: tuple(numbers(each)) for ahead, each in score.by_horizon.items()},
    )
