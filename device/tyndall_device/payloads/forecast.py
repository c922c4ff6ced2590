"""The `forecast` payload: the 24 hours after the one that has just ended."""

from tyndall_device.estimator import RecordEstimator
from tyndall_device.payloads.values import all_flags
from tyndall_device.record.timekeeper import NodeTime
from tyndall_shared.hours import HOUR_S, MINUTE_S, stamp
from tyndall_shared.payloads import Forecast, ForecastHour

# From the start of its last known hour. It is replaced when the next hour ends.
LIFE_S = 2 * HOUR_S + 5 * MINUTE_S


def forecast_payload(
    estimator: RecordEstimator, now: NodeTime, level: float, simulated: bool
) -> tuple[Forecast, float | None]:
    """The payload, and the seconds for which it holds."""
    prediction = estimator.forecast(now, level)
    flags = all_flags(prediction.flags if prediction else (), {}, now.segment, simulated)
    if prediction is None:
        return Forecast(flags=flags), None
    origin_s = prediction.origin_s
    forecast = Forecast(
        time=stamp(origin_s),
        expires=stamp(origin_s + LIFE_S),
        level=prediction.level,
        hours=[
            ForecastHour(stamp(origin_s + ahead * HOUR_S), *(round(each, 2) for each in values))
            for ahead, values in enumerate(prediction.ahead, start=1)
        ],
        flags=flags,
        model=prediction.model,
    )
    return forecast, origin_s + LIFE_S - now.time_s
