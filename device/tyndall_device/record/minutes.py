"""Samples become minute means."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from tyndall_device.clock import MINUTE_S

# Channel → mean. A channel without enough data is absent.
Means = dict[str, float]

# A minute needs this much of itself sampled, which leaves room for a warm-up or a fan cleaning.
SAMPLED_S = 10


class Minute(NamedTuple):
    start_s: int
    means: Means


class Averager:
    def __init__(self, sample_period_s: float) -> None:
        self._needed = math.ceil(SAMPLED_S / sample_period_s)
        self._start_s: int | None = None
        self._samples: defaultdict[str, list[float]] = defaultdict(list)
        self._awaiting_pm = True

    def add(self, time_s: float, sample: Mapping[str, float]) -> Minute | None:
        """Take a sample, and return a minute if one is finished.

        The first minute with PM2.5 is handed over as soon as it has enough, so that someone
        who has just switched the node on does not wait for the clock.
        """
        finished = None
        enough = self._awaiting_pm and len(self._samples.get("pm25", ())) >= self._needed
        if self._start_s is not None and (enough or time_s >= self._start_s + MINUTE_S):
            means = {
                channel: math.fsum(values) / len(values)
                for channel, values in self._samples.items()
                if len(values) >= self._needed
            }
            finished, self._start_s = Minute(self._start_s, means), None
            self._awaiting_pm &= not enough
            self._samples.clear()
        if self._start_s is None:
            self._start_s = int(time_s // MINUTE_S) * MINUTE_S
        for channel, value in sample.items():
            self._samples[channel].append(value)
        return finished

    def shift(self, seconds: int) -> None:
        """Move the unfinished minute along with a correction of the clock."""
        if self._start_s is not None:
            self._start_s += seconds
