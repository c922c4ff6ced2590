"""The units that files state, and the range in which each quantity can lie."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tyndall_shared.arrays import Doubles
from tyndall_shared.channels import MASS
from tyndall_tables.makers import celsius
from tyndall_tables.readers.names import words


class Unit(NamedTuple):
    quantity: str
    spelling: str  # A pattern, matched against `words`.
    to_own: Callable[[Doubles], Doubles] = np.copy  # Gives Tyndall's own unit.


NOT_MASS = "no unit of mass"
_COUNT_OR_INDEX = r"\b(?:pp[bm]v?|aqi|kg|cm ?3|part(?:icle)?s per)\b|^index$|^particles \d+um"
_FAHRENHEIT = r"(?:\b|te?mp|deg|\bo)f\b(?<!\bof\b)|\bof$|fahrenheit"
# A quantity's first is Tyndall's own.
UNITS = {
    "µg/m³": Unit("mass", r"[uμ]g(?:m|\b)|microg|mcg"),
    "mg/m³": Unit("mass", r"(?<![a-z])mg(?:m|\b)|millig", lambda values: values * 1000),
    "ng/m³": Unit("mass", r"(?<![a-z])ng ?m|nanog", lambda values: values / 1000),
    NOT_MASS: Unit("mass", _COUNT_OR_INDEX),
    "°C": Unit("temperature", r"(?:\b|te?mp|deg|\bo)c\b|celsius|centigrade"),
    "°F": Unit("temperature", _FAHRENHEIT, celsius),
    "K": Unit("temperature", r"(?:\b|te?mp|deg)k\b|kelvin", lambda values: values - 273.15),
    "%": Unit("humidity", "percent"),
    "fraction": Unit("humidity", "fraction", lambda values: values * 100),
}
# No instrument reads past these. A monitor's noise makes small negative masses valid.
POSSIBLE = {
    "mass": (-50, 1e6),
    "temperature": (-90, 125),
    "humidity": (0, 110),
    "pressure": (300, 1100),
    "rain": (0, 500),
    "wind_speed": (0, 120),
    "wind_direction": (0, 360),
    "boundary_layer_height": (0, 9000),
    "other": (-98, 1e12),
}
_QUANTITIES = {**dict.fromkeys((*MASS, "reference"), "mass"), "dew_point": "temperature"}


def quantity_of(channel: str) -> str:
    return _QUANTITIES.get(channel, channel if channel in POSSIBLE else "other")


def own_unit(quantity: str) -> str:
    return next((name for name, unit in UNITS.items() if unit.quantity == quantity), "")


def unit_in(text: str, quantity: str) -> str | None:
    spelt = words(text.replace("%", " percent "))
    names = (name for name, unit in UNITS.items() if unit.quantity == quantity)
    return next((name for name in names if re.search(UNITS[name].spelling, spelt)), None)


def in_own_unit(values: Doubles, unit: str) -> Doubles:
    return UNITS[unit].to_own(values) if unit else values
