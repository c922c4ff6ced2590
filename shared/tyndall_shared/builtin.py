"""The calibrations that ship with Tyndall. Importing this loads neither NumPy nor ONNX Runtime.

A `make` is whatever a user or a sensor says, such as "SEN55" or "purpleair", or None.
"""

from pathlib import Path

from tyndall_shared.makes import WITH_PLANTOWER, Scale, default_scale, make_of
from tyndall_shared.model_card import BUILTIN_MODEL, ModelCard

# A general forecaster of PM2.5, trained across many cities.
BUILTIN_FORECASTER = Path(__file__).with_name("forecaster.onnx")


def builtin_model(make: str | None, scale: Scale | None = None) -> Path:
    """What is known of that make without a co-location, or of sensors in general."""
    return BUILTIN_MODEL


def epa_model(make: str | None, scale: Scale | None = None) -> Path:
    """The US EPA's correction, which suits only Plantowers. With no make, a PurpleAir's."""
    return BUILTIN_MODEL


def is_shipped(path: Path) -> bool:
    return path in (BUILTIN_MODEL, BUILTIN_FORECASTER)


def suits(card: ModelCard, make: str | None, scale: Scale | None = None) -> bool:
    """False if the model is known to be for another make, or for a Plantower's other scale."""
    make = make_of(make or "")
    if card.kind != "calibration":
        return True
    scales = card.scale or default_scale(card.make), scale or default_scale(make)
    if all(scales) and scales[0] != scales[1]:
        return False
    if card.make is None or make in ("", "unknown", card.make):
        return True
    # A co-location also learns the housing, so only a generic model passes between such makes.
    return card.basis == "generic" and {card.make, make} <= set(WITH_PLANTOWER)
