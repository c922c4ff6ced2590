"""A window's week, summarised. A *relative* value is a multiple of the training hours' mean."""

from typing import NamedTuple

import numpy as np

from tyndall_trainer.forecasting.record import HISTORY_DAYS
from tyndall_trainer.learning.backend import Tensor, ops, tf
from tyndall_trainer.learning.features import fill_gaps, known_values

DAY_H, WEEK_H, YEAR_H = 24, 168, 8766
MAX_RELATIVE = 8.0  # The network sees no value above this. The ridge under it sees them all.
LOG_OFFSET = 0.3  # Keeps the noise of clean air from looking like large changes.


class Week(NamedTuple):
    """Relative values, with a row for each window."""

    last_day: Tensor  # Its 24 hours, gaps filled.
    measured: Tensor  # 1 for those of them that were measured.
    usual_day: Tensor  # Each hour of the day, averaged over the week.
    daily_means: Tensor

    @classmethod
    def of(cls, window: Tensor, training_mean: float) -> "Week":
        values, known = known_values(window)
        values = tf.nn.relu(values) / training_mean
        last_day = fill_gaps(values[:, -DAY_H:], known[:, -DAY_H:], np.ones(1, np.float32))
        days, counts = (tf.reshape(each, (-1, HISTORY_DAYS, DAY_H)) for each in (values, known))
        weekly = tf.reduce_sum(values, axis=1) / tf.maximum(tf.reduce_sum(known, axis=1), 1.0)

        def average(axis: int) -> Tensor:
            # The weekly mean counts as one more value, so that an empty day or hour has one.
            return (tf.reduce_sum(days, axis) + weekly) / (tf.reduce_sum(counts, axis) + 1)

        return cls(last_day[..., 0], known[:, -DAY_H:, 0], average(axis=1), average(axis=2))

    @property
    def mean(self) -> Tensor:
        return tf.reduce_mean(self.daily_means, axis=1, keepdims=True)


def bounded_log(relative: Tensor) -> Tensor:
    return ops.log(ops.clip(relative, 0.0, MAX_RELATIVE) + LOG_OFFSET)
