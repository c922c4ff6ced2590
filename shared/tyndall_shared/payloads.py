"""The JSON on a node's topics. The schema for subscribers is generated from these types.

Format 1 only ever gains keys, each with a default here, and flags. So these types decode what
older and newer nodes send: missing keys take their default, and unknown ones are skipped.
"""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from tyndall_shared.flags import Flag

Time = Annotated[str, Meta(pattern=r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$")]
Chance = Annotated[float, Meta(ge=0, le=1)]
Flags = list[Annotated[str, Meta(examples=[flag.value for flag in Flag])]]
Latitude = Annotated[float, Meta(ge=-90, le=90)]
Longitude = Annotated[float, Meta(ge=-180, le=180)]

# The limits on `resend`.
RESEND_HOURS_PER_S = 50
MAX_RESENT_HOURS_PER_HOUR = 20_000
MAX_REQUESTS_PER_MINUTE = 120
MAX_WAITING_REQUESTS = 64
MAX_REQUEST_BYTES = 1024


class _Payload(msgspec.Struct, kw_only=True):
    format_version: Literal[1] = 1


class _Reading(_Payload, kw_only=True):
    time: Time
    pm25: float | None
    pm25_low: float | None
    pm25_high: float | None
    pm25_raw: float | None
    temperature: float | None
    humidity: float | None
    aqi: int | None
    aqi_category: str | None
    eu_index: str | None
    flags: Flags
    model: str | None


class State(_Reading, kw_only=True):
    """The 60 minutes up to `time`. `pm25` is calibrated, in µg/m³, or null."""

    last_minute: dict[str, float | None]
    # The last minute, calibrated with no spike damping.
    pm25_live: float | None = None


class Hourly(_Reading, kw_only=True):
    """The hour that begins at `time`. `pm25` is calibrated, in µg/m³, or null."""

    raw: dict[str, float | None]
    # The times of hours that this one makes obsolete. Those of a verified hour were flagged
    # `clock_unverified`, and those of an hour with that flag had been sent as verified.
    replaces: list[Time] = []
    # The particle sensor, such as "Sensirion SPS30".
    sensor: str | None = None
    serial_number: str | None = None


class ForecastHour(msgspec.Struct):
    """The hour that begins at `time`, with the chance that it exceeds the forecast's `level`."""

    time: Time
    pm25: float
    pm25_low: float
    pm25_high: float
    exceedance: Chance


class Forecast(_Payload, kw_only=True):
    """The 24 hours after the one that began at `time`. Void if `hours` is empty or it `expires`."""

    time: Time | None = None
    expires: Time | None = None
    level: float | None = None
    hours: list[ForecastHour] = []
    flags: Flags = []
    model: str | None = None


class SensorHealth(msgspec.Struct):
    status: Literal["starting", "ok", "fault"]
    bad_reads: int
    serial_number: str | None
    firmware: str | None
    # Such as "Sensirion SEN55". None until one has been found.
    name: str | None = None
    # Its key in `problems`, such as "SEN55".
    part: str | None = None


class ModelHealth(msgspec.Struct):
    status: Literal["none", "ok", "fault"]
    id: str | None
    name: str | None
    # For a calibration, its card's basis: "generic", "distant" or "colocation".
    basis: str | None = None
    # How to get a better one.
    advice: str | None = None


class StoreHealth(msgspec.Struct):
    status: Literal["ok", "memory"]
    set_aside: str | None


class RecordHealth(msgspec.Struct):
    """The hours that the node has sent, and can send again.

    `first`, `last` and `hours` are of those with a verified time. A subscriber with fewer than
    `hours` from `first` to `last`, both included, has a gap.
    """

    first: Time | None
    last: Time | None
    hours: int
    unverified_hours: int


class Location(msgspec.Struct):
    """In degrees, rounded as the owner chose."""

    latitude: Latitude
    longitude: Longitude


class Health(_Payload, kw_only=True):
    """How the node is. `problems` names each part in trouble, with the likely remedy."""

    time: Time
    version: str
    simulated: bool
    problems: dict[str, str]
    sps30: SensorHealth
    sht85: SensorHealth
    clock: Literal["verified", "unverified"]
    store: StoreHealth
    queued_hours: int
    model: ModelHealth
    forecaster: ModelHealth
    name: str | None = None
    location: Location | None = None
    # None from a node that cannot resend.
    record: RecordHealth | None = None
    # `sps30` and `sht85` are older names for these two, whatever the sensors are. The climate
    # sensor is None if the node is set to have none.
    particle_sensor: SensorHealth | None = None
    climate_sensor: SensorHealth | None = None

    def __post_init__(self) -> None:
        if self.particle_sensor is None:  # Up to 0.2.0 a node had just these two.
            replace = msgspec.structs.replace
            self.particle_sensor = replace(self.sps30, name="Sensirion SPS30", part="SPS30")
            self.climate_sensor = replace(self.sht85, name="Sensirion SHT85", part="SHT85")


class Resend(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """A request for the hours that begin at or after `from` and before `to`. Null is open."""

    start: Time | None = msgspec.field(default=None, name="from")
    end: Time | None = msgspec.field(default=None, name="to")
    # Any text, which the answer repeats.
    id: Annotated[str, Meta(max_length=64)] | None = None


class Resent(_Payload, kw_only=True):
    """The answer to a request. `done` follows its last hour. After `busy`, ask again later."""

    status: Literal["done", "busy", "invalid"]
    start: Time | None = msgspec.field(default=None, name="from")
    end: Time | None = msgspec.field(default=None, name="to")
    id: str | None = None
    # How many were sent, with a verified time and without.
    hours: int = 0
    unverified_hours: int = 0
    reason: str | None = None


def json_schema() -> dict[str, Any]:
    """One document. A topic's schema is at `#/$defs/State`, and likewise for the others."""
    payloads = [State, Hourly, Health, Forecast, Resent, Resend]
    topics, definitions = msgspec.json.schema_components(payloads)
    for name, definition in definitions.items():
        if name != Resend.__name__:  # A node sends every key, also those with a default here.
            definition["required"] = list(definition["properties"])
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Tyndall's MQTT payloads",
        "anyOf": list(topics),
        "$defs": definitions,
    }
