"""The document by which Home Assistant discovers the node."""

from typing import Any, NamedTuple, get_args

from tyndall_device.config import Config
from tyndall_shared import __version__
from tyndall_shared.channels import UNITS
from tyndall_shared.indices import EU_BANDS, US_CATEGORIES
from tyndall_shared.model_card import Basis
from tyndall_shared.topics import Topic

Component = dict[str, Any]

# Three missed messages make an entity unavailable.
STATE_LIFE_S = 200
FORECAST_LIFE_S = 3900
FORECAST_KEYS = ("forecast_next_hour", "forecast_peak", "forecast_exceedance")

_HIDDEN = {"enabled_by_default": False}
_DIAGNOSTIC = {"entity_category": "diagnostic"}
_CURRENT = "value_json.hours and as_timestamp(value_json.expires) > as_timestamp(now())"


class Equipment(NamedTuple):
    """What the node has. The sensors are short names, and `climate` is None if it has none."""

    particles: str
    climate: str | None
    forecaster: bool


def birth_topic(config: Config) -> str:
    return f"{config.home_assistant.prefix}/status"


def discovery_topic(config: Config, node_id: str) -> str:
    return f"{config.home_assistant.prefix}/device/tyndall_{node_id}/config"


def discovery(config: Config, node_id: str, equipment: Equipment) -> dict[str, Any]:
    by_topic = {
        Topic.STATE: _readings(),
        Topic.HEALTH: _diagnostics(equipment),
        Topic.FORECAST: _forecasts(node_id) if equipment.forecaster else {},
    }
    # A component with nothing but its platform is removed.
    optional = (*FORECAST_KEYS, "sht85")
    components: dict[str, Component] = {key: {"platform": "sensor"} for key in optional}
    sensors = dict.fromkeys(filter(None, (equipment.particles, equipment.climate)))
    for topic, group in by_topic.items():
        for key, component in group.items():
            components[key] = {
                "platform": "sensor",
                "unique_id": f"tyndall_{node_id}_{key}",
                "state_topic": topic.of(node_id),
                "availability": [{"topic": Topic.STATUS.of(node_id)}],
                **component,
            }
    return {
        "device": {
            "identifiers": [f"tyndall_{node_id}"],
            "name": config.name or f"Tyndall {node_id}",
            "model": f"Tyndall node ({', '.join(sensors)})",
            "sw_version": __version__,
        },
        "origin": {"name": "tyndall", "sw_version": __version__},
        "components": components,
    }


def _entity(name: str, expression: str, **more: Any) -> Component:
    return {"name": name, "value_template": f"{{{{ {expression} }}}}", **more}


def _quantity(name: str, expression: str, channel: str, **more: Any) -> Component:
    # PM4 has a device class only from 2025.10, and an unknown one gets the entity rejected.
    kind = {} if channel == "pm4" else {"device_class": channel}
    shown = {"unit_of_measurement": UNITS[channel], "suggested_display_precision": 1}
    return _entity(name, expression, **kind, **shown, **more)


def _choice(name: str, expression: str, *options: str, **more: Any) -> Component:
    return _entity(name, expression, device_class="enum", options=list(options), **more)


def _readings() -> dict[str, Component]:
    numbers = {
        "pm25": _quantity("PM2.5", "value_json.pm25", "pm25"),
        "pm25_live": _quantity("PM2.5 live", "value_json.pm25_live", "pm25"),
        "pm25_low": _quantity("PM2.5 lower bound", "value_json.pm25_low", "pm25", **_HIDDEN),
        "pm25_high": _quantity("PM2.5 upper bound", "value_json.pm25_high", "pm25", **_HIDDEN),
        "pm25_raw": _quantity("PM2.5 uncalibrated", "value_json.pm25_raw", "pm25"),
        "aqi": _entity("US AQI", "value_json.aqi", device_class="aqi"),
    }
    for channel in ("temperature", "humidity"):
        numbers[channel] = _quantity(channel.title(), f"value_json.last_minute.{channel}", channel)
    for channel in ("pm1", "pm4", "pm10"):
        name = f"{channel.upper()} uncalibrated"
        numbers[channel] = _quantity(name, f"value_json.last_minute.{channel}", channel, **_HIDDEN)
    readings = {key: each | {"state_class": "measurement"} for key, each in numbers.items()} | {
        "aqi_category": _choice("US AQI category", "value_json.aqi_category", *US_CATEGORIES),
        "eu_index": _choice("European index", "value_json.eu_index", *EU_BANDS),
        "flags": _entity("Flags", "value_json.flags | join(', ') or 'no flags'", **_DIAGNOSTIC),
    }
    return {key: each | {"expire_after": STATE_LIFE_S} for key, each in readings.items()}


def _diagnostics(equipment: Equipment) -> dict[str, Component]:
    statuses = ("starting", "ok", "fault")
    advice = (
        "value_json.problems.values() | join('; ') or value_json.model.advice or 'nothing to do'"
    )
    diagnostics = {
        "problem": _entity(
            "Problem",
            "'ON' if value_json.problems else 'OFF'",
            platform="binary_sensor",
            device_class="problem",
        ),
        "advice": _entity("Advice", f"({advice})[:255]"),
        # The keys of the two sensors are part of their entities' ids, so they stay as they were.
        "sps30": _choice("Particle sensor", "value_json.sps30.status", *statuses),
        "clock": _choice("Clock", "value_json.clock", "verified", "unverified"),
        "queued_hours": _entity("Queued hours", "value_json.queued_hours"),
        "model": _entity("Model", "value_json.model.id or value_json.model.status"),
        "model_basis": _choice(
            "Model kind", "value_json.model.basis or 'none'", *get_args(Basis), "none"
        ),
    }
    if equipment.climate:
        diagnostics["sht85"] = _choice("Climate sensor", "value_json.sht85.status", *statuses)
    return {key: each | _DIAGNOSTIC for key, each in diagnostics.items()}


def _forecasts(node_id: str) -> dict[str, Component]:
    def if_current(expression: str) -> str:
        return f"({expression}) if {_CURRENT} else None"

    highest = "value_json.hours | map(attribute='{}') | max".format
    forecasts = (
        _quantity(
            "PM2.5 forecast, coming hour",
            if_current("value_json.hours[0].pm25"),
            "pm25",
            json_attributes_topic=Topic.FORECAST.of(node_id),
        ),
        _quantity("PM2.5 forecast, 24 h peak", if_current(highest("pm25")), "pm25"),
        _entity(
            "Highest hourly chance of exceedance",
            if_current(f"(({highest('exceedance')}) * 100) | round"),
            unit_of_measurement="%",
        ),
    )
    expiring = (each | {"expire_after": FORECAST_LIFE_S} for each in forecasts)
    return dict(zip(FORECAST_KEYS, expiring, strict=True))
