"""OpenAQ's monitors and their hours. The caller brings the way to ask, with its key."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from statistics import median
from typing import Generic, TypeVar

import msgspec

from tyndall_shared.errors import TyndallError
from tyndall_shared.geography import EARTH_RADIUS_KM, Place, distance_km
from tyndall_shared.hours import COMPLETE_SHARE, TIME_FORMAT
from tyndall_shared.text import printable
from tyndall_tables.fetching.http import Query, ServiceError, decoded

API_URL = "https://api.openaq.org/v3"
REGISTER_URL = "https://explore.openaq.org/register"
PM25_PARAMETER = 2
RADIUS_KM = 25  # The most that OpenAQ allows for a circle.
PLACE_DECIMALS = 2  # About a kilometre.
PAGE_ROWS, MAX_PAGES = 1000, 50
# OpenAQ gives a 24-hour mean as an hour that is covered to 2,400 %.
MAX_PERCENT_COVERED = 150

Row = TypeVar("Row")


class DailyMeansError(TyndallError):
    def __init__(self) -> None:
        super().__init__("it reports 24-hour means, which cannot calibrate hours")


class _Page(msgspec.Struct, Generic[Row]):
    results: list[Row]


class _Named(msgspec.Struct):
    name: str | None = None


class _Time(msgspec.Struct):
    utc: datetime


class _Parameter(msgspec.Struct):
    id: int


class _Sensor(msgspec.Struct):
    id: int
    parameter: _Parameter


class _Coordinates(msgspec.Struct):
    latitude: float
    longitude: float


class _Licence(msgspec.Struct):
    id: int
    name: str
    attribution: _Named | None = None


class _Terms(msgspec.Struct, rename="camel"):
    redistribution_allowed: bool = False


class _Location(msgspec.Struct, rename="camel"):
    id: int
    coordinates: _Coordinates
    sensors: list[_Sensor]
    provider: _Named
    name: str | None = None
    timezone: str | None = None
    licenses: list[_Licence] | None = None
    datetime_first: _Time | None = None
    datetime_last: _Time | None = None


class _Period(msgspec.Struct, rename="camel"):
    datetime_from: _Time


class _Coverage(msgspec.Struct, rename="camel"):
    percent_complete: float | None = None
    percent_coverage: float | None = None


class _FlagInfo(msgspec.Struct, rename="camel"):
    has_flags: bool = False


class HourRow(msgspec.Struct, rename="camel"):
    value: float | None
    period: _Period
    coverage: _Coverage | None = None
    flag_info: _FlagInfo | None = None

    @property
    def valid(self) -> bool:
        percent = self.coverage.percent_complete if self.coverage else None
        complete = percent is None or percent >= 100 * COMPLETE_SHARE
        return complete and not (self.flag_info and self.flag_info.has_flags)


@dataclass(frozen=True)
class Station:
    id: int
    name: str
    place: Place
    timezone: str | None
    sensor_ids: tuple[int, ...]  # Of PM2.5. A monitor that is replaced may get a new one.
    record: tuple[datetime, datetime] | None  # Its first and last measurement.
    credit: str
    licence: str
    licence_ids: tuple[int, ...]


class OpenAQ:
    """`get` takes a path and a query, and returns the answer's body or raises a TyndallError."""

    def __init__(self, get: Callable[[str, Query], bytes]) -> None:
        self._get = get

    def stations(self, near: Place, radius_km: float = RADIUS_KM) -> list[Station]:
        """The fixed monitors of PM2.5 within that distance. The place is sent rounded."""
        north, east = (round(each, PLACE_DECIMALS) for each in near)
        area: Query = {"coordinates": f"{north},{east}", "radius": 1000 * RADIUS_KM}
        if radius_km > RADIUS_KM:
            high = math.degrees((radius_km + 1) / EARTH_RADIUS_KM)
            wide = high / max(math.cos(math.radians(abs(north) + high)), 0.01)
            south_west = max(east - wide, -180), max(north - high, -90)
            north_east = min(east + wide, 180), min(north + high, 90)
            area = {"bbox": ",".join(f"{each:.3f}" for each in (*south_west, *north_east))}
        kind: Query = {"parameters_id": PM25_PARAMETER, "monitor": "true", "mobile": "false"}
        found = map(_station, self._pages("locations", {**area, **kind}, _Location))
        return [each for each in found if distance_km(near, each.place) <= radius_km]

    def station(self, location_id: int) -> Station:
        if not (found := self._page(f"locations/{location_id}", {}, _Location)):
            raise ServiceError(f"OpenAQ has no location {location_id}", 404)
        return _station(found[0])

    def allows_passing_on(self, licence_id: int) -> bool:
        found = self._page(f"licenses/{licence_id}", {}, _Terms)
        return bool(found and found[0].redistribution_allowed)

    def station_hours(
        self, station: Station, start: datetime, end: datetime
    ) -> dict[datetime, float | None]:
        """By their start, the hours from `start` and before `end`. An invalid one is None.

        They are those of the station's fullest monitor, with its gaps filled from the others.
        """
        monitors = [
            [
                row
                for row in self.rows(each, start, end)
                if start <= row.period.datetime_from.utc < end
            ]
            for each in station.sensor_ids
        ]
        hourly = [rows for rows in monitors if rows and not _are_daily(rows)]
        if any(monitors) and not hourly:
            raise DailyMeansError
        hours: dict[datetime, float | None] = {}
        for rows in sorted(hourly, key=lambda rows: -sum(row.valid for row in rows)):
            for row in rows:
                if hours.get(when := row.period.datetime_from.utc) is None:
                    hours[when] = row.value if row.valid else None
        usual = Counter(when.minute for when in hours).most_common(1)
        return {when: hours[when] for when in sorted(hours) if when.minute == usual[0][0]}

    def rows(self, sensor_id: int, start: datetime, end: datetime) -> list[HourRow]:
        """One monitor's hours of at least that time."""
        # OpenAQ selects hours by their end, which in India is half an hour later.
        last = end + timedelta(minutes=59)
        span = {"datetime_from": f"{start:{TIME_FORMAT}}", "datetime_to": f"{last:{TIME_FORMAT}}"}
        return self._pages(f"sensors/{sensor_id}/hours", span, HourRow)

    def _pages(self, path: str, query: Query, row: type[Row]) -> list[Row]:
        """The count of rows found may be a text such as ">1000", so only a short page tells."""
        rows: list[Row] = []
        for page in range(1, MAX_PAGES + 1):
            results = self._page(path, {**query, "page": page, "limit": PAGE_ROWS}, row)
            rows += results
            if len(results) < PAGE_ROWS:
                return rows
        raise TyndallError(f"OpenAQ's answer does not end after {MAX_PAGES} pages")

    def _page(self, path: str, query: Query, row: type[Row]) -> list[Row]:
        return decoded("OpenAQ", self._get(path, query), _Page[row]).results  # type: ignore[valid-type]


def _are_daily(rows: list[HourRow]) -> bool:
    covered = ((row.coverage.percent_coverage or 0) if row.coverage else 0 for row in rows)
    return median(covered) > MAX_PERCENT_COVERED


def _station(location: _Location) -> Station:
    name = printable(location.name or f"location {location.id}")
    licences = location.licenses or []
    owners = [licence.attribution.name for licence in licences if licence.attribution]
    providers = ", ".join(dict.fromkeys(filter(None, [*owners, location.provider.name])))
    terms = ", ".join(dict.fromkeys(licence.name for licence in licences)) or "no licence stated"
    first, last = location.datetime_first, location.datetime_last
    return Station(
        location.id,
        name,
        (location.coordinates.latitude, location.coordinates.longitude),
        location.timezone,
        tuple(sensor.id for sensor in location.sensors if sensor.parameter.id == PM25_PARAMETER),
        (first.utc, last.utc) if first and last else None,
        printable(f"PM2.5 at {name}: {providers} ({terms}), through OpenAQ (https://openaq.org)"),
        printable(terms),
        tuple(licence.id for licence in licences),
    )
