"""What the forecasters see of a week of history. Levels are relative to the training mean."""

from typing import NamedTuple

import numpy as np

from tyndall_shared.hours import FORECAST_HOURS
from tyndall_trainer.forecasting.history import HISTORY_DAYS
from tyndall_trainer.learning.backend import Tensor, tf
from tyndall_trainer.learning.features import fill_gaps, harmonics, known_values
from tyndall_trainer.learning.windows import Windows

DAY_H, WEEK_H, YEAR_H = 24, 168, 8766


class Week(NamedTuple):
    last_day: Tensor  # Its 24 hours, gaps filled.
    measured: Tensor  # 1 for those of them that were measured.
    usual_day: Tensor  # Each hour of the day, averaged over the week.
    daily_means: Tensor

    @classmethod
    def of(cls, window: Tensor, mean: float) -> "Week":
        values, known = known_values(window)
        values = tf.nn.relu(values) / mean
        last_day = fill_gaps(values[:, -DAY_H:], known[:, -DAY_H:], np.ones(1, np.float32))
        days, counts = (tf.reshape(each, (-1, HISTORY_DAYS, DAY_H)) for each in (values, known))
        weekly = tf.reduce_sum(values, axis=1) / tf.maximum(tf.reduce_sum(known, axis=1), 1.0)

        def average(axis: int) -> Tensor:
            # The weekly mean counts as one more value, so that an empty day or hour has one.
            return (tf.reduce_sum(days, axis) + weekly) / (tf.reduce_sum(counts, axis) + 1)

        return cls(last_day[..., 0], known[:, -DAY_H:, 0], average(1), average(2))

    @property
    def levels(self) -> Tensor:
        return tf.concat([self.last_day, self.usual_day, self.daily_means], axis=1)


def calendar(time: Tensor, *, seasons: bool) -> Tensor:
    cycles = [(DAY_H, 4), (WEEK_H, 3), *[(YEAR_H, 3)] * seasons]
    return tf.concat([harmonics(time, period, count) for period, count in cycles], axis=1)


def persistence(window: Tensor, time: Tensor) -> Tensor:
    """Every hour ahead equals the last one."""
    return tf.nn.relu(known_values(window[:, -1])[0]) * np.ones(FORECAST_HOURS, np.float32)


def mean_level(windows: Windows) -> float:
    return max(float(windows.values[:, -1].mean()), 0.1)
