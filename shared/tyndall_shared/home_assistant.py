"""The parts of Home Assistant's discovery that a node and a hub both use."""

from typing import Annotated, Any

from msgspec import Meta

from tyndall_shared.channels import UNITS
from tyndall_shared.indices import EU_BANDS, US_CATEGORIES
from tyndall_shared.settings import Section

Component = dict[str, Any]

# Three missed messages make an entity unavailable.
STATE_LIFE_S = 200

DIAGNOSTIC = {"entity_category": "diagnostic"}
_HIDDEN = {"enabled_by_default": False}


class HomeAssistantSettings(Section, frozen=True):
    discovery: bool = True
    prefix: Annotated[str, Meta(pattern=r"\A[\w-]+(/[\w-]+)*\Z", max_length=128)] = "homeassistant"

    @property
    def birth_topic(self) -> str:
        """Where Home Assistant says that it has started."""
        return f"{self.prefix}/status"

    def discovery_topic(self, node_id: str) -> str:
        return f"{self.prefix}/device/tyndall_{node_id}/config"


def entity(name: str, expression: str, **more: Any) -> Component:
    return {"name": name, "value_template": f"{{{{ {expression} }}}}", **more}


def quantity(name: str, expression: str, channel: str, **more: Any) -> Component:
    # PM4 has a device class only from 2025.10, and an unknown one gets the entity rejected.
    kind = {} if channel == "pm4" else {"device_class": channel}
    shown = {"unit_of_measurement": UNITS[channel], "suggested_display_precision": 1}
    return entity(name, expression, **kind, **shown, **more)


def choice(name: str, expression: str, *options: str, **more: Any) -> Component:
    return entity(name, expression, device_class="enum", options=list(options), **more)


def readings(life_s: int = STATE_LIFE_S) -> dict[str, Component]:
    """The entities of a `state` message, which are unavailable `life_s` after the last one."""
    numbers = {
        "pm25": quantity("PM2.5", "value_json.pm25", "pm25"),
        "pm25_live": quantity("PM2.5 live", "value_json.pm25_live", "pm25"),
        "pm25_low": quantity("PM2.5 lower bound", "value_json.pm25_low", "pm25", **_HIDDEN),
        "pm25_high": quantity("PM2.5 upper bound", "value_json.pm25_high", "pm25", **_HIDDEN),
        "pm25_raw": quantity("PM2.5 uncalibrated", "value_json.pm25_raw", "pm25"),
        "aqi": entity("US AQI", "value_json.aqi", device_class="aqi"),
    }
    for channel in ("temperature", "humidity"):
        numbers[channel] = quantity(channel.title(), f"value_json.last_minute.{channel}", channel)
    for channel in ("pm1", "pm4", "pm10"):
        name = f"{channel.upper()} uncalibrated"
        numbers[channel] = quantity(name, f"value_json.last_minute.{channel}", channel, **_HIDDEN)
    entities = {key: each | {"state_class": "measurement"} for key, each in numbers.items()} | {
        "aqi_category": choice("US AQI category", "value_json.aqi_category", *US_CATEGORIES),
        "eu_index": choice("European index", "value_json.eu_index", *EU_BANDS),
        "flags": entity("Flags", "value_json.flags | join(', ') or 'no flags'", **DIAGNOSTIC),
    }
    return {key: each | {"expire_after": life_s} for key, each in entities.items()}


def problem() -> Component:
    """Whether a message has anything in its `problems`."""
    expression = "'ON' if value_json.problems else 'OFF'"
    return entity(
        "Problem", expression, platform="binary_sensor", device_class="problem", **DIAGNOSTIC
    )
