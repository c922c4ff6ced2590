"""Reasons to read a value with care."""

from enum import StrEnum


class Flag(StrEnum):
    SHORT_WINDOW = "short_window"
    MISSING_CHANNEL = "missing_channel"
    OUT_OF_RANGE = "out_of_range"
    SATURATED = "saturated"
    SUPPRESSED_SPIKE = "suppressed_spike"
    GENERIC_MODEL = "generic_model"
    DISTANT_REFERENCE = "distant_reference"
    SYNTHETIC_MODEL = "synthetic_model"
    OTHER_MAKE = "other_make"  # The model is for another make of sensor, or another scale.

    UNCALIBRATED = "uncalibrated"
    SIMULATED = "simulated"
    PARTIAL_HOUR = "partial_hour"
    ABOVE_SENSOR_RANGE = "above_sensor_range"
    SENSOR_FAULT = "sensor_fault"
    WRONG_FAN_SPEED = "wrong_fan_speed"
    CLOCK_UNVERIFIED = "clock_unverified"
    TIME_CORRECTED = "time_corrected"

    EXCLUDED = "excluded"  # By the hub's operator.
    STATION_CALIBRATED = "station_calibrated"
    PROVISIONAL = "provisional"  # To be revised when the stations' values for the hour arrive.
    PRELIMINARY = "preliminary"  # Not yet validated by its provider.
    CHANNELS_DISAGREE = "channels_disagree"  # The two particle sensors of one instrument.


# What a forecast takes over from the calibrated hours behind it.
INHERITED = (
    Flag.GENERIC_MODEL,
    Flag.DISTANT_REFERENCE,
    Flag.SYNTHETIC_MODEL,
    Flag.OTHER_MAKE,
    Flag.SIMULATED,
)
# These describe an estimate and are replaced with it. The others describe the measurement.
OF_MODEL = (
    Flag.SHORT_WINDOW,
    Flag.MISSING_CHANNEL,
    Flag.OUT_OF_RANGE,
    Flag.SATURATED,
    Flag.SUPPRESSED_SPIKE,
    Flag.GENERIC_MODEL,
    Flag.DISTANT_REFERENCE,
    Flag.SYNTHETIC_MODEL,
    Flag.OTHER_MAKE,
    Flag.UNCALIBRATED,
    Flag.EXCLUDED,
    Flag.STATION_CALIBRATED,
    Flag.PROVISIONAL,
)
