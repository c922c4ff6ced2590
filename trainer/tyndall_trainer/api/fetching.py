"""Reference measurements and weather from public services."""

from __future__ import annotations

import os
from contextlib import closing
from datetime import UTC, date, datetime, time, timedelta
from typing import TYPE_CHECKING

import pandas as pd

from tyndall_shared.errors import TyndallError
from tyndall_trainer.api.arguments import log
from tyndall_trainer.api.checks import public

# The services' clients load slowly, and most commands have no use for them.
if TYPE_CHECKING:
    from tyndall_shared.geography import Place
    from tyndall_tables.fetching.reference import Reference

# A date stands for its whole day in UTC. A time needs its zone, and as an end is left out.
DateOrTime = str | date | datetime

MAX_YEARS = 20


@public
def fetch_reference(
    near: Place | str, start: DateOrTime, end: DateOrTime, *, station: int | None = None
) -> Reference:
    """The hours of the best monitor near (latitude, longitude), from OpenAQ with the user's key."""
    from tyndall_tables.fetching.reference import Downloads, best_reference

    place, (first, last), now = as_place(near), _period(start, end), datetime.now(UTC)
    if first >= now:
        raise TyndallError(f"the period starts on {first:%Y-%m-%d}, which is yet to come")
    with closing(Downloads(now, log.info)) as service:
        return best_reference(service, place, first, min(last, now), station, log.info)


@public
def fetch_weather(near: Place | str, start: DateOrTime, end: DateOrTime) -> pd.DataFrame:
    """The weather table at (latitude, longitude), from Open-Meteo, up to 15 days ahead."""
    from tyndall_shared.open_meteo import OpenMeteo
    from tyndall_tables.fetching.weather import weather_table

    service = OpenMeteo(os.environ.get("TYNDALL_OPEN_METEO_URL"))
    return weather_table(service, as_place(near), *_period(start, end), datetime.now(UTC), log.info)


def as_place(near: Place | str) -> Place:
    try:
        latitude, longitude = map(float, near.split(",") if isinstance(near, str) else near)
        if abs(latitude) <= 90 and abs(longitude) <= 180:
            return latitude, longitude
    except (TypeError, ValueError):
        pass
    raise TyndallError(
        f"{near!r} is no place: give latitude and longitude in degrees, such as 39.74,-104.99"
    )


def _period(start: DateOrTime, end: DateOrTime) -> tuple[datetime, datetime]:
    first, last = _in_utc(start, timedelta()), _in_utc(end, timedelta(days=1))
    if first >= last:
        raise TyndallError(f"the period from {start} to {end} ends before it starts")
    if last.year - first.year > MAX_YEARS:
        raise TyndallError(f"the period is longer than the limit of {MAX_YEARS} years")
    return first, last


def _in_utc(moment: DateOrTime, into_the_day: timedelta) -> datetime:
    if isinstance(moment, str):
        try:
            moment = (datetime if ":" in moment else date).fromisoformat(moment.strip())
        except ValueError as error:
            raise TyndallError(f"{moment!r} is no date such as 2026-03-14") from error
    if not 1980 <= moment.year < 2100:
        raise TyndallError(f"{moment} is not between 1980 and 2099")
    if not isinstance(moment, datetime):
        return datetime.combine(moment, time(), UTC) + into_the_day
    if moment.tzinfo is None:
        raise TyndallError(f"the time {moment} needs its zone, such as Z or +01:00")
    return moment.astimezone(UTC)
