"""OpenAQ's monitors and their hours, through its SDK: paged, retried and kept on disk."""

import http.client
import os
import time
import tomllib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec
import openaq
import pandas as pd
from openaq.client import DEFAULT_BASE_URL
from openaq.core.exceptions import APIError
from openaq.core.transport import Response, Timeout, Transport

from tyndall_shared.errors import TyndallError
from tyndall_shared.files import replacing
from tyndall_shared.hours import COMPLETE_SHARE
from tyndall_shared.open_meteo import Place

PM25_PARAMETER = 2
RADIUS_KM = 25  # The most that OpenAQ allows.
PLACE_DECIMALS = 2  # About a kilometre.
PAGE_ROWS, MAX_PAGES = 1000, 50
READ_TIMEOUT_S = 60
RETRY_WAITS_S = (2, 10)
RATE_LIMIT_WAIT_S = 60
# Providers deliver late and correct afterwards, so a month is kept only once it has settled, and
# not for long.
SETTLED_AFTER, KEPT_FOR = timedelta(days=3), timedelta(days=7)
KEY_ADVICE = (
    "get one free at https://explore.openaq.org/register, and set OPENAQ_API_KEY to its 64 "
    "characters"
)

Row = TypeVar("Row")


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
    name: str
    attribution: _Named | None = None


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


class _FlagInfo(msgspec.Struct, rename="camel"):
    has_flags: bool = False


class _Hour(msgspec.Struct, rename="camel"):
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


class _RecordingTransport(Transport):
    """Keeps the last answer, since the SDK's own types leave out licences and flags."""

    last: Response

    def send_request(self, *args: Any, **kwargs: Any) -> Response:
        self.last = super().send_request(*args, **kwargs)
        return self.last


class OpenAQ:
    """The SDK finds the user's key, and waits whenever the rate limit is used up."""

    def __init__(
        self, now: datetime, log: Callable[[str], None], sleep: Callable[[float], None] = time.sleep
    ) -> None:
        self._now, self._log, self._sleep = now, log, sleep
        self._url = os.environ.get("TYNDALL_OPENAQ_URL", DEFAULT_BASE_URL).rstrip("/") + "/"
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self._cache = cache / "tyndall" / "openaq" / quote(self._url, safe="")
        self._transport = _RecordingTransport(Timeout(read=READ_TIMEOUT_S))
        try:
            self._client = openaq.OpenAQ(base_url=self._url, _transport=self._transport)
        except openaq.ApiKeyMissingError as error:
            raise TyndallError(f"OpenAQ needs a key of your own: {KEY_ADVICE}") from error
        except (OSError, tomllib.TOMLDecodeError) as error:
            raise TyndallError(f"cannot read ~/.config/openaq/config.toml: {error}") from error
        except ValueError as error:
            raise TyndallError(f"TYNDALL_OPENAQ_URL is no address: {self._url!r}") from error

    def close(self) -> None:
        self._client.close()

    def stations(self, near: Place) -> list[Station]:
        """The fixed monitors of PM2.5 within `RADIUS_KM`."""
        locations = self._pages(
            _Location,
            self._client.locations.list,
            coordinates=(round(near[0], PLACE_DECIMALS), round(near[1], PLACE_DECIMALS)),
            radius=1000 * RADIUS_KM,
            parameters_id=PM25_PARAMETER,
            monitor=True,
            mobile=False,
        )
        return [_station(location) for location in locations]

    def hours(self, sensor_id: int, start: datetime, end: datetime) -> "pd.Series[float]":
        """Valid hourly means that start from `start` and before `end`, by their start."""
        first = start.replace(day=1, hour=0, minute=0, second=0, microsecond=0)
        months = pd.date_range(first, end + pd.offsets.MonthBegin(), freq="MS").to_pydatetime()
        values = {
            hour.period.datetime_from.utc: hour.value
            for month, following in pairwise(months)
            if month < min(end, self._now)
            for hour in self._month(sensor_id, month, following)
            if hour.valid and start <= hour.period.datetime_from.utc < end
        }
        times = pd.to_datetime(list(values), utc=True).as_unit("us").rename("time")
        return pd.Series(list(values.values()), times, float).dropna().sort_index()

    def _month(self, sensor_id: int, start: datetime, end: datetime) -> list[_Hour]:
        path = self._cache / f"{sensor_id}-{start:%Y-%m}.json"
        with suppress(OSError, msgspec.DecodeError):
            if time.time() - path.stat().st_mtime < KEPT_FOR.total_seconds():
                return msgspec.json.decode(path.read_bytes(), type=list[_Hour])
        # OpenAQ selects hours by their end, which in India is half an hour into the next month.
        hours = self._pages(
            _Hour,
            self._client.measurements.list,
            sensors_id=sensor_id,
            data="hours",
            datetime_from=start,
            datetime_to=end + timedelta(minutes=59),
        )
        if end + SETTLED_AFTER < self._now:
            with suppress(TyndallError), replacing(path) as scratch:  # A cache may be read-only.
                scratch.write_bytes(msgspec.json.encode(hours))
        return hours

    def _pages(self, row: type[Row], request: Callable[..., object], **query: object) -> list[Row]:
        """The count of rows found may be a text such as ">1000", so only a short page tells."""
        rows: list[Row] = []
        for page in range(1, MAX_PAGES + 1):
            try:
                self._send(request, **query, page=page, limit=PAGE_ROWS)
                results = [msgspec.convert(r, row) for r in self._transport.last.json()["results"]]
            except (KeyError, TypeError, ValueError, msgspec.ValidationError) as error:
                raise TyndallError(f"OpenAQ's answer is not as documented: {error}") from error
            rows += results
            if len(results) < PAGE_ROWS:
                return rows
        raise TyndallError(f"OpenAQ's answer does not end after {MAX_PAGES} pages")

    def _send(self, request: Callable[..., object], **query: object) -> None:
        for wait_s in (*RETRY_WAITS_S, None):
            try:
                request(**query)
                return
            except (openaq.NotAuthorizedError, openaq.ForbiddenError) as error:
                raise TyndallError(f"OpenAQ does not accept your key: {KEY_ADVICE}") from error
            except openaq.HTTPRateLimitError:
                problem, pause_s = "OpenAQ's rate limit is used up", RATE_LIMIT_WAIT_S
            except (openaq.TimeoutError, openaq.ServerError) as error:
                problem, pause_s = f"OpenAQ failed with {str(error)[:200]!r}", wait_s or 0
            except (OSError, http.client.HTTPException) as error:
                problem, pause_s = f"cannot reach {self._url} ({error})", wait_s or 0
            except APIError as error:
                raise TyndallError(f"OpenAQ refused the request: {str(error)[:200]!r}") from error
            if wait_s is None:
                raise TyndallError(f"{problem}; run this again later, and it will resume")
            self._log(f"  {problem}; trying again in {pause_s} s")
            self._sleep(pause_s)


def _station(location: _Location) -> Station:
    name = _printable(location.name or f"location {location.id}")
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
        _printable(f"PM2.5 at {name}: {providers} ({terms}), through OpenAQ (https://openaq.org)"),
    )


def _printable(text: str) -> str:
    return "".join(filter(str.isprintable, text))
