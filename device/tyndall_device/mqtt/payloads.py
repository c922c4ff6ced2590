"""What the node publishes. The JSON Schema for subscribers is generated from these types."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from tyndall_shared.flags import Flag

Time = Annotated[str, Meta(pattern=r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$")]
Chance = Annotated[float, Meta(ge=0, le=1)]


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
    flags: list[Flag]
    model: str | None


class State(_Reading, kw_only=True):
    """The 60 minutes up to `time`. `pm25` is calibrated, in µg/m³, or null."""

    last_minute: dict[str, float | None]


class Hourly(_Reading, kw_only=True):
    """The hour that begins at `time`. `pm25` is calibrated, in µg/m³, or null."""

    raw: dict[str, float | None]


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
    flags: list[Flag] = []
    model: str | None = None


class SensorHealth(msgspec.Struct):
    status: Literal["starting", "ok", "fault"]
    bad_reads: int
    serial_number: str | None
    firmware: str | None


class ModelHealth(msgspec.Struct):
    status: Literal["none", "ok", "fault"]
    id: str | None
    name: str | None


class StoreHealth(msgspec.Struct):
    status: Literal["ok", "memory"]
    set_aside: str | None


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


def json_schema() -> dict[str, Any]:
    """One document. A topic's schema is at `#/$defs/State`, and likewise for the others."""
    topics, definitions = msgspec.json.schema_components([State, Hourly, Health, Forecast])
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Tyndall's MQTT payloads",
        "anyOf": list(topics),
        "$defs": {
            # Every key is always sent, also those that have a default here.
            name: each | {"required": list(each["properties"])} if "properties" in each else each
            for name, each in definitions.items()
        },
    }
