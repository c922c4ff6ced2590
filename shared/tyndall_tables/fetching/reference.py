"""Choosing the monitor near a place that serves best as a reference."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

import pandas as pd

from tyndall_shared.errors import TyndallError
from tyndall_shared.geography import distance_km
from tyndall_shared.hours import HOUR_S
from tyndall_shared.open_meteo import Place
from tyndall_shared.zones import standard_offset_s, zone_named
from tyndall_tables.fetching.openaq import RADIUS_KM, OpenAQ, Station
from tyndall_tables.provenance import Provenance
from tyndall_tables.readers.frames import from_frame

# A monitor this far away is worth as much as one next door with half of its hours.
HALF_WORTH_KM = 10.0
MAX_DOWNLOADS = 5


@dataclass(frozen=True)
class Reference:
    table: pd.DataFrame  # An hourly table of `reference`, with the credit in its provenance.
    station: str
    distance_km: float


def best_reference(
    service: OpenAQ,
    near: Place,
    start: datetime,
    end: datetime,
    station_id: int | None,
    log: Callable[[str], None],
) -> Reference:
    """Monitors are tried nearest first, until no farther one could win with all of its hours."""
    stations = sorted(service.stations(near), key=lambda each: distance_km(near, each.place))
    if station_id is not None:
        stations = [station for station in stations if station.id == station_id]
    if not stations:
        what = "reference monitor" if station_id is None else f"station {station_id}"
        raise TyndallError(
            f"OpenAQ has no {what} for PM2.5 within {RADIUS_KM} km of {near[0]:g},{near[1]:g}; "
            "check that the latitude comes first, and that south and west are negative"
        )
    log(f"Monitors within {RADIUS_KM} km:")
    best, best_score, downloads = None, 0.0, 0
    for station in stations:
        km = distance_km(near, station.place)
        worth = 1 / (1 + km / HALF_WORTH_KM)
        possible = _share_running(station, start, end)
        verdict = "not tried" if possible else "no record in this period"
        if worth * possible > best_score and downloads < MAX_DOWNLOADS:
            values, downloads = _hours(service, station, start, end), downloads + 1
            share = min(1, len(values) / ((end - start) / timedelta(hours=1)))
            verdict = f"{100 * share:.0f} % of the hours"
            if worth * share > best_score:
                best, best_score = (station, km, values), worth * share
        log(f"  {km:4.1f} km  {station.name} (station {station.id}): {verdict}")
    if best is None:
        raise TyndallError(
            f"no monitor that was tried has valid hours from {start:%Y-%m-%d} to {end:%Y-%m-%d}; "
            "choose another period, or another station"
        )
    station, km, values = best
    note = f"Took {len(values):,} hours from {station.name}, {km:.1f} km away."
    log(note)
    log(station.credit)
    zone = zone_named(station.timezone) if station.timezone else None
    provenance = Provenance(
        files=(f"OpenAQ station {station.id}, {station.name}",),
        notes=(f"{note} Hours that OpenAQ flags, or that are under 75 % complete, were dropped.",),
        credits=(station.credit,),
        reference_distance_km=round(km, 2),
        utc_offset_hours=standard_offset_s(zone, start.timestamp()) / HOUR_S if zone else None,
    )
    return Reference(provenance.attach(values.to_frame("reference")), station.name, round(km, 2))


def _share_running(station: Station, start: datetime, end: datetime) -> float:
    """The share of the period that lies between the station's first and last measurement."""
    if station.record is None:
        return 0
    first, last = station.record
    overlap = min(end, last) - max(start, first - timedelta(hours=1))  # Stamps mark the end.
    return max(0, overlap / (end - start))


def _hours(service: OpenAQ, station: Station, start: datetime, end: datetime) -> "pd.Series[float]":
    """The fullest of a station's monitors, with its gaps filled from the others."""
    monitors = [service.hours(sensor_id, start, end) for sensor_id in station.sensor_ids]
    monitors = sorted(filter(len, monitors), key=len, reverse=True)
    if not monitors:
        return pd.Series(dtype=float)
    values = pd.concat(monitors)
    minutes = pd.Series(pd.DatetimeIndex(values.index).minute, values.index)
    values = values[~values.index.duplicated() & (minutes == minutes.mode()[0])]
    return from_frame(values.to_frame("reference"))["reference"].dropna()
