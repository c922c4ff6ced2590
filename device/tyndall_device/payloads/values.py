"""The values and flags that several payloads have."""

from collections.abc import Iterable
from typing import Any

from tyndall_device.record.rows import VERIFIED, Estimate, Means
from tyndall_device.sensors.sps30 import MAX_SPECIFIED_PM25
from tyndall_shared import indices
from tyndall_shared.channels import CHANNELS, CLIMATE
from tyndall_shared.flags import Flag


def all_flags(own: Iterable[Flag], means: Means, segment: int, simulated: bool) -> list[str]:
    """A value's own flags, and those that follow from how it was measured."""
    raised = {
        **dict.fromkeys(own, True),
        Flag.ABOVE_SENSOR_RANGE: means.get("pm25", 0) > MAX_SPECIFIED_PM25,
        Flag.CLOCK_UNVERIFIED: segment != VERIFIED,
        Flag.SIMULATED: simulated,
    }
    return [flag for flag in raised if raised[flag]]


def common_values(estimate: Estimate, means: Means, nowcast: float | None) -> dict[str, Any]:
    """The keys that `state` and `hourly` share."""
    return {
        "pm25": rounded(estimate.pm25),
        "pm25_low": rounded(estimate.low),
        "pm25_high": rounded(estimate.high),
        "pm25_raw": rounded(means.get("pm25")),
        **{channel: rounded(means.get(channel)) for channel in CLIMATE},
        "aqi": None if nowcast is None else indices.us_aqi(nowcast),
        "aqi_category": None if nowcast is None else indices.us_category(nowcast),
        "eu_index": None if estimate.pm25 is None else indices.eu_band(estimate.pm25),
        "model": estimate.model,
    }


def rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 2)


def all_channels(means: Means) -> dict[str, float | None]:
    return {channel: rounded(means.get(channel)) for channel in CHANNELS}
