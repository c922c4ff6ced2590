"""Sensor makes. A calibration carries over between sensors of one make, and no further."""

import re
from typing import Literal

SENSIRION = "sensirion"
PURPLEAIR = "purpleair"
AIRGRADIENT = "airgradient"
PLANTOWER = "plantower"
WITH_PLANTOWER = (PURPLEAIR, AIRGRADIENT, PLANTOWER)

# A Plantower gives two outputs. They agree in clean air, and `cf_1` is 1.5 times `atm` in smoke.
Scale = Literal["atm", "cf_1"]

# Other words for a make, and for the products that it has several of, without spaces or hyphens.
_MAKES = {
    SENSIRION: r"sensirion.*|sps30|sen[56][0-9x]c?",
    PURPLEAIR: r"purpleair.*|paii.*",
    AIRGRADIENT: r"airgradient.*",
    PLANTOWER: r"plantower.*|pms[\da]\d{3}.*",
}
_PRODUCTS = {"sps30": r"(sensirion)?sps30", "sen5x": r"(sensirion)?sen5[0-9x]"}


def make_of(name: str) -> str:
    """The make that a name such as "SPS30" or "Canary-S" stands for, as model cards spell it."""
    return _matching(name, _MAKES) or re.sub(r"[\W_]+", "", name.casefold())


def product_of(name: str) -> str:
    """Like `make_of`, but it keeps "sps30" and "sen5x" apart, which have their own priors."""
    return _matching(name, _PRODUCTS) or make_of(name)


def default_scale(make: str | None) -> Scale | None:
    """The output that a make's PM2.5 is unless stated otherwise. Only Plantowers have two."""
    make = make_of(make or "")
    if make not in WITH_PLANTOWER:
        return None
    return "cf_1" if make == PURPLEAIR else "atm"


def _matching(name: str, patterns: dict[str, str]) -> str | None:
    plain = re.sub(r"[\W_]+", "", name.casefold())
    return next((key for key, words in patterns.items() if re.fullmatch(words, plain)), None)
