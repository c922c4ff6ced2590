"""A weather table for a period, from forecasts as they were issued wherever those were kept."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import pandas as pd

from tyndall_shared.errors import TyndallError
from tyndall_shared.geography import Place
from tyndall_shared.open_meteo import (
    CREDIT,
    MAX_FORECAST_DAYS,
    VARIABLES,
    OpenMeteo,
    Weather,
    rounded,
)
from tyndall_tables.provenance import Provenance

# Where each of Open-Meteo's records begins, for most places.
DAY_AHEAD_FROM = datetime(2024, 1, 1, tzinfo=UTC)
ANALYSIS_FROM = datetime(2022, 1, 1, tzinfo=UTC)
REANALYSIS_DELAY = timedelta(days=7)
# Some variables begin later than others. An hour counts once it has those that matter most.
ESSENTIAL = ["temperature", "wind_speed"]


def weather_table(
    service: OpenMeteo,
    place: Place,
    start: datetime,
    end: datetime,
    now: datetime,
    log: Callable[[str], None],
) -> pd.DataFrame:
    """`lead_hours` says how long before its hour a row was forecast, and is 0 for hindsight."""
    hours = pd.date_range(pd.Timestamp(start).ceil("h"), end, freq="h", inclusive="left", unit="us")
    missing, coming = hours[hours <= pd.Timestamp(now)], hours[hours > pd.Timestamp(now)]
    parts: dict[str, pd.DataFrame] = {}
    for label, fetch, since, until, lead_hours in (
        ("as forecast a day before", service.day_ahead, DAY_AHEAD_FROM, now, 24),
        ("of analysis (hindsight)", service.analysis, ANALYSIS_FROM, now, 0),
        ("of reanalysis (hindsight)", service.reanalysis, start, now - REANALYSIS_DELAY, 0),
    ):
        wanted = missing[missing.to_series().between(since, until)]
        years = [wanted[wanted.year == year] for year in wanted.year.unique()]
        if years:
            found = pd.concat(_rows(fetch(place, y[0].date(), y[-1].date()), y) for y in years)
            parts[label] = found.assign(lead_hours=float(lead_hours))
            missing = missing.difference(pd.DatetimeIndex(found.index))
    if len(coming):
        days = min((coming[-1].date() - now.date()).days + 2, MAX_FORECAST_DAYS)
        found = _rows(service.forecast([place], past_days=0, days=days)[0], coming)
        lead = (pd.DatetimeIndex(found.index) - pd.Timestamp(now).floor("h")) / timedelta(hours=1)
        parts["of the newest forecast"] = found.assign(lead_hours=lead)
    parts = {label: part for label, part in parts.items() if len(part)}
    if not parts:
        raise TyndallError(f"Open-Meteo has no weather from {start:%Y-%m-%d} to {end:%Y-%m-%d}")
    table = pd.concat(parts.values()).sort_index().reindex(columns=[*VARIABLES, "lead_hours"])
    counts = [f"{len(part):,} hours {label}" for label, part in parts.items()]
    if len(table) < len(hours):
        counts.append(f"{len(hours) - len(table):,} hours missing")
    latitude, longitude = rounded(place)
    note = f"Weather at {latitude:g},{longitude:g}: {'; '.join(counts)}."
    log(note)
    log(CREDIT)
    table = table.dropna(axis="columns", how="all").rename_axis("time")
    return Provenance(notes=(note,), credits=(CREDIT,)).attach(table)


def _rows(weather: Weather, hours: pd.DatetimeIndex) -> pd.DataFrame:
    times = pd.to_datetime(weather.hours, unit="s", utc=True).as_unit("us")
    table = pd.DataFrame(weather.values, times, dtype=float)
    return table[times.isin(hours)].dropna(subset=ESSENTIAL)
