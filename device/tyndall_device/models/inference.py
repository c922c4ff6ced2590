"""Asking the models. A model that fails is dropped, and the node carries on without it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tyndall_device.config import Config
from tyndall_device.models.slot import Slot
from tyndall_device.record.minutes import Means
from tyndall_device.record.store import Estimate, Hour
from tyndall_shared.errors import TyndallError
from tyndall_shared.flags import Flag


class Outlook(NamedTuple):
    """For each hour after `last`: PM2.5, its interval, and the chance of exceeding `level`."""

    last: Hour
    ahead: list[list[float]]
    level: float
    flags: tuple[Flag, ...]
    model: str


class Models:
    def __init__(self, config: Config) -> None:
        self.calibration = Slot("calibration", config)
        self.forecaster = Slot("forecast", config)
        self._level = config.exceedance_level

    def refresh(self, wait: bool = False) -> bool:
        return self.calibration.refresh(wait) | self.forecaster.refresh(wait)

    def close(self) -> None:
        self.calibration.close()
        self.forecaster.close()

    def calibrate(self, hours: Sequence[Means], start_s: int) -> Estimate:
        """Calibrate the last of `hours`, which began at `start_s`."""
        model = self.calibration.model
        if model is None:
            return Estimate(flags=(Flag.UNCALIBRATED,))
        if "pm25" not in hours[-1]:
            return Estimate(flags=(Flag.MISSING_CHANNEL,), model=model.id)
        window = [[hour.get(name, math.nan) for name in model.card.channels] for hour in hours]
        try:
            answer = model.calibrate([window], [start_s])
        except TyndallError as error:
            self.calibration.fail(str(error))
            return Estimate(flags=(Flag.UNCALIBRATED,))
        pm25, low, high = (
            float(each[0]) if math.isfinite(each[0]) else None for each in answer[:3]
        )
        if pm25 is None:
            return Estimate(flags=(*answer.flags[0], Flag.UNCALIBRATED), model=model.id)
        return Estimate(pm25, low, high, tuple(answer.flags[0]), model.id)

    def forecast(self, hours: Sequence[Hour | None]) -> Outlook | None:
        """Forecast from the last of `hours`, if that has a calibrated value."""
        model, last = self.forecaster.model, hours[-1]
        if model is None or last is None or last.estimate.pm25 is None:
            return None
        known = [hour.estimate.pm25 if hour else None for hour in hours]
        window = [[math.nan if value is None else value] for value in known]
        try:
            answer = model.forecast([window], [last.start_s], self._level)
        except TyndallError as error:
            self.forecaster.fail(str(error))
            return None
        ahead = [list(row) for row in zip(*(each[0].tolist() for each in answer[:4]), strict=True)]
        if not all(math.isfinite(value) for row in ahead for value in row):
            return None
        return Outlook(last, ahead, self._level, tuple(answer.flags[0]), model.id)
