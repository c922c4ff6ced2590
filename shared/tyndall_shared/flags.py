"""Reasons to read a value with care."""

from enum import StrEnum


class Flag(StrEnum):
    SHORT_WINDOW = "short_window"
    MISSING_CHANNEL = "missing_channel"
    OUT_OF_RANGE = "out_of_range"
    SATURATED = "saturated"
    SYNTHETIC_MODEL = "synthetic_model"

    UNCALIBRATED = "uncalibrated"
    SIMULATED = "simulated"
