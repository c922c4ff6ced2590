"""Samples become minute means."""

import math
from collections import defaultdict
from collections.abc import Mapping

from tyndall_device.record.rows import Minute
from tyndall_shared.hours import MINUTE_S

# A minute needs this much of itself sampled, which leaves room for a warm-up or a fan cleaning.
MIN_SAMPLED_S = 10


class Averager:
    def __init__(self, sample_period_s: float) -> None:
        self._min_samples = math.ceil(MIN_SAMPLED_S / sample_period_s)
        self._start_s: int | None = None
        self._samples: defaultdict[str, list[float]] = defaultdict(list)
        self._wrong_fan_speed = False
        self._awaiting_pm25 = True

    def add(
        self, time_s: float, sample: Mapping[str, float], wrong_fan_speed: bool = False
    ) -> Minute | None:
        """Take a sample, and return a minute if one is finished.

        The first minute with PM2.5 is handed over as soon as it has enough, so that someone
        who has just switched the node on does not wait for the clock.
        """
        finished = None
        early = self._awaiting_pm25 and len(self._samples.get("pm25", ())) >= self._min_samples
        if self._start_s is not None and (early or time_s >= self._start_s + MINUTE_S):
            finished = self._finish(self._start_s)
        if early:
            self._awaiting_pm25 = False
        if self._start_s is None:
            self._start_s = int(time_s // MINUTE_S) * MINUTE_S
        for channel, value in sample.items():
            self._samples[channel].append(value)
        if wrong_fan_speed and "pm25" in sample:
            self._wrong_fan_speed = True
        return finished

    def shift(self, seconds: int) -> None:
        """Move the unfinished minute along with a correction of the clock."""
        if self._start_s is not None:
            self._start_s += seconds

    def _finish(self, start_s: int) -> Minute:
        means = {
            channel: math.fsum(values) / len(values)
            for channel, values in self._samples.items()
            if len(values) >= self._min_samples
        }
        minute = Minute(start_s, means, self._wrong_fan_speed)
        self._start_s, self._wrong_fan_speed = None, False
        self._samples.clear()
        return minute
