"""What a source is. It gives samples or whole hours of its devices, and says what is wrong.

A source only decodes. Threads, retries, means, nodes and the store are looked after elsewhere.
"""

import math
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import msgspec

from tyndall_hub.config import SourceSettings
from tyndall_hub.sources.limits import Dropped
from tyndall_hub.store.source_status import Span
from tyndall_shared.errors import TyndallError
from tyndall_shared.geography import Place, distance_km
from tyndall_shared.makes import Scale
from tyndall_shared.settings import read_secret
from tyndall_tables import makers

# Beyond these, a number is a driver's code for a failure, such as -1, 255 or 65535.
POSSIBLE = {"temperature": (-70, 90), "humidity": (0, 100), "pm": (0, 20_000), "other": (0, 1e6)}
NONE_NEAR = "nothing reports there: check near, with the latitude first, or widen within_km"


class Device(NamedTuple):
    """A sensor or a station, as its source describes it. `id` is its own, and may be a secret."""

    id: str
    make: str | None
    # How often it reports, and how late that may arrive.
    interval_s: int
    delay_s: int = 0
    scale: Scale | None = None
    name: str | None = None
    place: Place | None = None
    indoor: bool | None = None
    firmware: str | None = None
    credit: str | None = None
    licence: str | None = None
    # Its provider forbids passing its hours on.
    restricted: bool = False
    is_station: bool = False
    # Its `pm25` has been corrected already, so no model may be applied to it.
    corrected: bool = False


class Sample(NamedTuple):
    """What a sensor measured up to `time_s`. `values` come from `measured`."""

    device: Device
    time_s: int
    values: Mapping[str, float]


class Hour(NamedTuple):
    """A station's hour replaces the stored one, and withdraws that if it has no `pm25`.

    A sensor's hour only fills a gap.
    """

    device: Device
    start_s: int
    values: Mapping[str, float]
    flags: tuple[str, ...] = ()


class Cursors:
    """How much of each sensor's or station's history has been fetched.

    `spans` has one unbroken time for each subject, and `changed` those that are yet to be stored.
    """

    def __init__(self) -> None:
        self.spans: dict[str, Span] = {}
        self.changed: dict[str, Span] = {}
        # A long history is fetched in turns, between which the present is asked for.
        self.turn_is_over: Callable[[], bool] = lambda: False

    def missing(self, subject: str, start_s: int, end_s: int, step_s: int) -> Iterator[Span]:
        """The pieces since the last fetch up to `end_s`, and then those back to `start_s`.

        A piece counts as fetched when the next is asked for, so one that fails comes again.
        """
        if subject not in self.spans:
            self.extend(subject, end_s, end_s)
        while not self.turn_is_over():
            span = self.spans[subject]
            if span.end_s < end_s:
                piece = Span(span.end_s, min(span.end_s + step_s, end_s))
            elif span.start_s > start_s:
                piece = Span(max(span.start_s - step_s, start_s), span.start_s)
            else:
                return
            yield piece
            self.extend(subject, *piece)

    def extend(self, subject: str, start_s: int, end_s: int) -> None:
        """Count that time as fetched, unless a gap would be left."""
        span = self.spans.get(subject, Span(start_s, end_s))
        if start_s <= span.end_s and end_s >= span.start_s:
            span = Span(min(span.start_s, start_s), max(span.end_s, end_s))
            if span != self.spans.get(subject):
                self.spans[subject] = self.changed[subject] = span


class Source:
    kind: ClassVar[str]
    # Where a kind has several routes: its word in a source's name.
    route: ClassVar[str] = ""
    # The keys of its settings. It is chosen by any one of `needs`, and `takes` the others.
    needs: ClassVar[tuple[str, ...]] = ()
    takes: ClassVar[tuple[str, ...]] = ()
    # Whether its devices' ids are public, and so may appear in their nodes' ids.
    has_public_ids: ClassVar[bool] = False

    def __init__(self, settings: SourceSettings) -> None:
        """It raises a TyndallError for wrong settings, and contacts nothing."""
        self.settings = settings
        self.name = settings.name or f"{self.kind} {settings.node or self.route}".strip()
        # Devices with one id in one scope are one instrument.
        self.scope = self.kind
        # What stops it as a whole, and what troubles only a part, by that part.
        self.failure: str | None = None
        self.problems: dict[str, str] = {}
        self.listening = True
        self.note: str | None = None
        self.heard_s: int | None = None
        self.dropped = Dropped({}, time.monotonic)
        self._names = {plain_id(each): node_id for each, node_id in settings.names.items()}

    def report(self, part: str, problem: str | None) -> None:
        """Say what troubles that part, or with None that nothing does."""
        if problem:
            self.problems[part] = problem
        else:
            self.problems.pop(part, None)

    def node_id(self, device_id: str) -> str | None:
        """The id that the settings give to that device's node."""
        return self.settings.node or self._names.get(plain_id(device_id))


class Polled(Source):
    """One that the hub asks. Its methods raise a TyndallError that says what is wrong."""

    every_s: int
    # It is a sensor at its own address, so its silence is the node's fault.
    is_sensor: ClassVar[bool] = False

    def __init__(
        self, settings: SourceSettings, sleep: Callable[[float], object] = time.sleep
    ) -> None:
        super().__init__(settings)
        self.sleep, self.cursors = sleep, Cursors()

    def poll(self, now_s: int) -> Iterable[Sample | Hour]:
        """What is new."""
        raise NotImplementedError

    def backfill(self, now_s: int) -> Iterator[Hour]:
        """The older hours that `cursors` says are missing."""
        yield from ()

    def is_wanted(self, place: Place | None, default_km: float) -> bool:
        """Whether it lies in the area that the settings name."""
        near, km = self.settings.near, self.settings.within_km or default_km
        return bool(near and place and distance_km(near, place) <= km)


class Pushed(Source):
    """One whose sensors post to the hub."""

    route, needs = "push", ("secret_file",)

    def decode(self, body: bytes, headers: Mapping[str, str], now_s: int) -> Sample:
        raise NotImplementedError


class Subscribed(Source):
    """One whose sensors publish to a broker."""

    topics: list[str]
    interval_s: int

    def decode(self, topic: str, payload: bytes, now_s: int) -> Sample | None:
        raise NotImplementedError

    def repeat(self, now_s: int) -> list[Sample]:
        """Once a minute, the values that still hold although they were not sent again."""
        return []


def measured(said: Mapping[str, object]) -> dict[str, float]:
    """Those that are possible numbers, by channel. `pm25_a` and `pm25_b` give `pm25` their mean."""
    values = {}
    for channel, value in said.items():
        low, high = POSSIBLE.get(channel) or POSSIBLE["pm" if channel[0] == "p" else "other"]
        if low <= (found := number(value)) <= high:
            values[channel] = found
    if "pm25_a" in values or "pm25_b" in values:
        channels = (values.get(name, math.nan) for name in ("pm25_a", "pm25_b"))
        values["pm25"] = float(makers.mean_of_channels(*channels)[0])
    return values


def number(value: object) -> float:
    """NaN for whatever is neither a number nor a text of one, such as `unavailable` or null."""
    try:
        return float(value) if type(value) in (int, float, str) else math.nan  # type: ignore[arg-type]
    except (ValueError, OverflowError):
        return math.nan


def place_at(latitude: object, longitude: object) -> Place | None:
    """A device that was never placed says 0, 0."""
    north, east = number(latitude), number(longitude)
    return (north, east) if abs(north) <= 90 and abs(east) <= 180 and (north or east) else None


def json_object(payload: bytes) -> dict[str, Any]:
    """Firmware that prints its floats writes a missing one as a bare `nan`, which is no JSON."""
    mended = re.sub(rb"(?i)(?<=[:,\[])\s*-?(nan|inf|infinity|ovf)\b(?=\s*[,}\]])", b"null", payload)
    return msgspec.json.decode(mended, type=dict[str, Any])


def device_id(said: object) -> str:
    if type(said) not in (str, int) or not re.fullmatch(r"[\w:. -]{1,64}", str(said)):
        raise ValueError("it does not say which sensor it is from")
    return str(said)


def plain_id(said: str) -> str:
    """A PurpleAir drops the leading zeros of the MAC address that its label shows."""
    if re.fullmatch(r"(?i)[\da-f]{1,2}(:[\da-f]{1,2}){5}", said):
        return ":".join(octet.zfill(2) for octet in said.lower().split(":"))
    return said.lower()


def read_key(path: Path | None) -> str:
    """It is read for each use, so that a new key needs no restart."""
    key = (read_secret(path, "") or "").strip() if path else ""
    if not re.fullmatch(r"[!-~]+", key):
        raise TyndallError(f"the first line of {path} must be the key, and nothing else")
    return key
