"""The `hourly` payload: one hour of the record."""

from tyndall_device.estimator import RecordEstimator
from tyndall_device.payloads.values import all_channels, all_flags, common_values
from tyndall_device.record.rows import VERIFIED, Hour
from tyndall_device.record.store import Store
from tyndall_shared.hours import stamp
from tyndall_shared.payloads import Hourly


def hourly_payload(
    store: Store, estimator: RecordEstimator, simulated: bool, hour_id: int
) -> Hourly | None:
    """None if the hour has been superseded or lost since its id was given out."""
    if (hour := store.hours.by_id(hour_id)) is None:
        return None
    return Hourly(
        time=stamp(hour.start_s),
        raw=all_channels(hour.means),
        replaces=[stamp(start_s) for start_s in _replaced_times(store, hour)],
        sensor=hour.sensor.name,
        serial_number=hour.sensor.serial_number,
        flags=all_flags(hour.estimate.flags, hour.means, hour.segment, simulated),
        **common_values(hour.estimate, hour.means, estimator.nowcast_at(hour)),
    )


def _replaced_times(store: Store, hour: Hour) -> list[int]:
    if hour.segment == VERIFIED:
        return store.corrections.superseded_by(hour.start_s)
    return [hour.start_s] if hour.withdrawn else []
