"""The `state` payload: the last 60 minutes."""

from tyndall_device.estimator import RecordEstimator
from tyndall_device.payloads.values import all_channels, all_flags, common_values, rounded
from tyndall_device.record.timekeeper import NodeTime
from tyndall_shared.flags import Flag
from tyndall_shared.hours import stamp
from tyndall_shared.payloads import State


def state_payload(
    estimator: RecordEstimator, now: NodeTime, sensor_fault: bool, simulated: bool
) -> State:
    present = estimator.present(now)
    estimate = present.estimate.flagged({Flag.SENSOR_FAULT: sensor_fault})
    return State(
        time=stamp(now.time_s),
        last_minute=all_channels(present.last_minute),
        pm25_live=rounded(present.live_pm25),
        flags=all_flags(estimate.flags, present.means, now.segment, simulated),
        **common_values(estimate, present.means, present.nowcast),
    )
