"""The document by which Home Assistant discovers the node."""

from typing import Any, NamedTuple, get_args

from tyndall_device.config import Config
from tyndall_shared import __version__
from tyndall_shared.home_assistant import (
    DIAGNOSTIC,
    Component,
    choice,
    entity,
    problem,
    quantity,
    readings,
)
from tyndall_shared.model_card import Basis
from tyndall_shared.topics import Topic

FORECAST_LIFE_S = 3900
FORECAST_KEYS = ("forecast_next_hour", "forecast_peak", "forecast_exceedance")

_CURRENT = "value_json.hours and as_timestamp(value_json.expires) > as_timestamp(now())"


class Equipment(NamedTuple):
    """What the node has. The sensors are short names, and `climate` is None if it has none."""

    particles: str
    climate: str | None
    forecaster: bool


def discovery(config: Config, node_id: str, equipment: Equipment) -> dict[str, Any]:
    by_topic = {
        Topic.STATE: readings(),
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


def _diagnostics(equipment: Equipment) -> dict[str, Component]:
    statuses = ("starting", "ok", "fault")
    advice = (
        "value_json.problems.values() | join('; ') or value_json.model.advice or 'nothing to do'"
    )
    diagnostics = {
        "problem": problem(),
        "advice": entity("Advice", f"({advice})[:255]"),
        # The keys of the two sensors are part of their entities' ids, so they stay as they were.
        "sps30": choice("Particle sensor", "value_json.sps30.status", *statuses),
        "clock": choice("Clock", "value_json.clock", "verified", "unverified"),
        "queued_hours": entity("Queued hours", "value_json.queued_hours"),
        "model": entity("Model", "value_json.model.id or value_json.model.status"),
        "model_basis": choice(
            "Model kind", "value_json.model.basis or 'none'", *get_args(Basis), "none"
        ),
    }
    if equipment.climate:
        diagnostics["sht85"] = choice("Climate sensor", "value_json.sht85.status", *statuses)
    return {key: each | DIAGNOSTIC for key, each in diagnostics.items()}


def _forecasts(node_id: str) -> dict[str, Component]:
    def if_current(expression: str) -> str:
        return f"({expression}) if {_CURRENT} else None"

    highest = "value_json.hours | map(attribute='{}') | max".format
    forecasts = (
        quantity(
            "PM2.5 forecast, coming hour",
            if_current("value_json.hours[0].pm25"),
            "pm25",
            json_attributes_topic=Topic.FORECAST.of(node_id),
        ),
        quantity("PM2.5 forecast, 24 h peak", if_current(highest("pm25")), "pm25"),
        entity(
            "Highest hourly chance of exceedance",
            if_current(f"(({highest('exceedance')}) * 100) | round"),
            unit_of_measurement="%",
        ),
    )
    expiring = (each | {"expire_after": FORECAST_LIFE_S} for each in forecasts)
    return dict(zip(FORECAST_KEYS, expiring, strict=True))
