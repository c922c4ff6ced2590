"""Each flag in plain words."""

from tyndall_shared.flags import Flag

EXPLANATIONS: dict[str, str] = {
    Flag.SHORT_WINDOW: "The correction had less than its usual day of readings to go on.",
    Flag.MISSING_CHANNEL: "A reading that the correction uses, such as humidity, was missing.",
    Flag.OUT_OF_RANGE: "The air or the weather was beyond what the correction was tested in.",
    Flag.SATURATED: "The air was so damp that fog may have been counted as particles.",
    Flag.SUPPRESSED_SPIKE: "The sensor read far above the value given. If there is smoke about, "
    "go by the top of the interval.",
    Flag.GENERIC_MODEL: "The correction is a general one, not fitted to this sensor and place.",
    Flag.DISTANT_REFERENCE: "The correction was fitted to a monitor some distance away.",
    Flag.SYNTHETIC_MODEL: "The correction was fitted to made-up data. It says nothing of real air.",
    Flag.UNCALIBRATED: "The sensor had no working correction, so there is only a raw value.",
    Flag.SIMULATED: "The readings are simulated. They say nothing of real air.",
    Flag.PARTIAL_HOUR: "Under 45 of the 60 minutes were measured, so the value is less certain.",
    Flag.ABOVE_SENSOR_RANGE: "There were more particles than the sensor can measure. The true "
    "value may be higher.",
    Flag.SENSOR_FAULT: "One of the instrument's sensors was failing.",
    Flag.WRONG_FAN_SPEED: "The sensor’s fan ran too slowly or too fast, so the value may be off.",
    Flag.CLOCK_UNVERIFIED: "The instrument could not confirm the time of day.",
    Flag.TIME_CORRECTED: "The hour was measured under a wrong clock, and moved to its true time.",
    Flag.OTHER_MAKE: "The correction was made for another make of sensor.",
    Flag.EXCLUDED: "The network's operator has declared this hour invalid.",
    Flag.STATION_CALIBRATED: "The value was corrected with the help of reference stations nearby.",
    Flag.PROVISIONAL: "The value will be revised once the stations have reported this hour.",
    Flag.PRELIMINARY: "The station's operator has not yet validated this value.",
    Flag.CHANNELS_DISAGREE: "The instrument's two particle sensors disagreed, so it has no value.",
    "imported": "The hour came from a file, not from the sensor itself.",
}


def explain(flag: str) -> str:
    return EXPLANATIONS.get(flag, "This version of the hub does not know this flag.")
