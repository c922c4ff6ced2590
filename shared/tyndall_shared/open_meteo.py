"""Hourly weather from Open-Meteo, under the names and in the units of a weather table."""

import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta

import httpx
import msgspec

from tyndall_shared.errors import TyndallError
from tyndall_shared.geography import Place
from tyndall_shared.text import printable

CREDIT = "Weather data by Open-Meteo.com (https://open-meteo.com), CC BY 4.0"

VARIABLES = {
    "temperature": "temperature_2m",
    "humidity": "relative_humidity_2m",
    "dew_point": "dew_point_2m",
    "pressure": "surface_pressure",
    "rain": "precipitation",  # Open-Meteo's `rain` leaves out showers.
    "wind_speed": "wind_speed_10m",
    "wind_direction": "wind_direction_10m",
    "boundary_layer_height": "boundary_layer_height",
}
# The service keeps no earlier forecasts of the boundary layer.
DAY_AHEAD_VARIABLES = {
    name: f"{variable}_previous_day1"
    for name, variable in VARIABLES.items()
    if name != "boundary_layer_height"
}
# About 11 km: no finer than the global models' grid, and too coarse to give away an address.
PLACE_DECIMALS = 1
PLACES_PER_REQUEST = 50
MAX_FORECAST_DAYS = 16
TIMEOUT_S = 30
# The free service's limits, as calls in so many seconds. A call is one place for two weeks.
LIMITS = {60: 600, 3600: 5000, 86400: 10_000}
DAYS_PER_CALL = 14


@dataclass(frozen=True)
class Weather:
    hours: list[int]  # Their starts, in Unix seconds.
    values: dict[str, list[float | None]]  # Rain fell during the hour; all else is at its start.


class _Answer(msgspec.Struct):
    hourly: dict[str, list[float | None]]


class _Refusal(msgspec.Struct):
    reason: str


def rounded(place: Place) -> Place:
    """The place as it is sent."""
    return round(place[0], PLACE_DECIMALS), round(place[1], PLACE_DECIMALS)


class OpenMeteo:
    """Keep one for as long as the program runs, since it counts calls against the limits.

    `url` is a server of one's own, such as `http://localhost:8080`, in place of the public ones.
    Every failure is a `TyndallError`.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        monotonic: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], object] = time.sleep,
    ) -> None:
        self._url, self._monotonic, self._sleep = url, monotonic, sleep
        self._calls: deque[tuple[float, float]] = deque()  # When, and how many.

    def forecast(self, places: Sequence[Place], past_days: int = 2, days: int = 3) -> list[Weather]:
        """The newest forecast for each place. Days are those of UTC, and `days` includes today."""
        distinct = list(dict.fromkeys(map(rounded, places)))
        period = {"past_days": str(past_days), "forecast_days": str(days)}
        found: dict[Place, Weather] = {}
        for first in range(0, len(distinct), PLACES_PER_REQUEST):
            batch = distinct[first : first + PLACES_PER_REQUEST]
            answers = self._get("api", "forecast", batch, VARIABLES, period, past_days + days)
            found.update(zip(batch, answers, strict=True))
        return [found[rounded(place)] for place in places]

    def day_ahead(self, place: Place, first: date, last: date) -> Weather:
        """Each hour as it was forecast a day before. Mostly from 2024."""
        return self._past("previous-runs-api", "forecast", place, DAY_AHEAD_VARIABLES, first, last)

    def analysis(self, place: Place, first: date, last: date) -> Weather:
        """The first hours of successive forecasts, which are close to observations. From 2022."""
        return self._past("historical-forecast-api", "forecast", place, VARIABLES, first, last)

    def reanalysis(self, place: Place, first: date, last: date) -> Weather:
        """The weather as reconstructed afterwards, back to 1940."""
        return self._past("archive-api", "archive", place, VARIABLES, first, last)

    def _past(
        self, host: str, path: str, place: Place, names: Mapping[str, str], first: date, last: date
    ) -> Weather:
        last += timedelta(days=1)  # The last hour's rain is stamped at midnight.
        period = {"start_date": first.isoformat(), "end_date": last.isoformat()}
        return self._get(host, path, [rounded(place)], names, period, (last - first).days + 1)[0]

    def _get(
        self,
        host: str,
        path: str,
        places: Sequence[Place],
        names: Mapping[str, str],
        period: Mapping[str, str],
        days: int,
    ) -> list[Weather]:
        server = (self._url or f"https://{host}.open-meteo.com").rstrip("/")
        self._spend(len(places) * max(1, days / DAYS_PER_CALL))
        query = {
            "latitude": ",".join(str(latitude) for latitude, _ in places),
            "longitude": ",".join(str(longitude) for _, longitude in places),
            "hourly": ",".join(names.values()),
            "wind_speed_unit": "ms",
            "timeformat": "unixtime",
            **period,
        }
        try:
            response = httpx.get(f"{server}/v1/{path}", params=query, timeout=TIMEOUT_S)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise TyndallError(f"cannot reach Open-Meteo at {server}: {error}") from error
        if response.status_code != httpx.codes.OK:
            raise TyndallError(f"Open-Meteo answered {response.status_code}: {_reason(response)}")
        try:
            decoded = msgspec.json.decode(response.content, type=_Answer | list[_Answer])
            answers = decoded if isinstance(decoded, list) else [decoded]
            return [_weather(answer, names) for answer, _ in zip(answers, places, strict=True)]
        except (msgspec.DecodeError, KeyError, TypeError, ValueError) as error:
            raise TyndallError(f"Open-Meteo's answer is not hourly weather: {error}") from error

    def _spend(self, calls: float) -> None:
        """Wait out the limit for a minute. The longer ones are not worth waiting for."""
        now = self._monotonic()
        while self._calls and self._calls[0][0] <= now - max(LIMITS):
            self._calls.popleft()
        for period_s, limit in sorted(LIMITS.items(), reverse=True):
            if calls + sum(count for when, count in self._calls if when > now - period_s) > limit:
                if period_s > min(LIMITS):
                    raise TyndallError(
                        f"this would pass Open-Meteo's limit of {limit:,} calls in "
                        f"{period_s // 3600} h; ask for fewer places, or try again later"
                    )
                self._sleep(period_s)
        self._calls.append((self._monotonic(), calls))


def _weather(answer: _Answer, names: Mapping[str, str]) -> Weather:
    hours = [int(stamp) for stamp in answer.hourly["time"] if stamp is not None]
    values = {name: answer.hourly[variable] for name, variable in names.items()}
    if any(len(column) != len(hours) for column in values.values()):
        raise ValueError("its columns differ in length")
    # Open-Meteo stamps rain at the end of the hour in which it fell.
    values["rain"] = [*values["rain"], None][1:]
    return Weather(hours, values)


def _reason(response: httpx.Response) -> str:
    try:
        reason = msgspec.json.decode(response.content, type=_Refusal).reason
    except msgspec.DecodeError:
        reason = response.reason_phrase
    return printable(reason)[:200]
