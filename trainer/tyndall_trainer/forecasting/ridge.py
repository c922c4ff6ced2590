"""The linear forecaster: the baseline, and the model that ships where history is short."""

from dataclasses import dataclass

import numpy as np

from tyndall_trainer.forecasting.inputs import DAY_H, Week, mean_level
from tyndall_trainer.learning.backend import Tensor, tf
from tyndall_trainer.learning.estimator import estimates
from tyndall_trainer.learning.features import harmonics
from tyndall_trainer.learning.windows import Floats, Windows

PENALTY = 30.0  # Worth about this many hours of data, so it fades on a long record.


def _terms(window: Tensor, time: Tensor, mean: float) -> Tensor:
    week = Week.of(window, mean)
    weekly = tf.reduce_mean(week.daily_means, axis=1, keepdims=True)
    levels = tf.concat([week.last_day, weekly], axis=1) - 1
    # The constant is large so that the penalty leaves it alone.
    return tf.concat([levels, harmonics(time, DAY_H, 4), 100 + 0 * weekly], axis=1)


@dataclass(frozen=True)
class Ridge:
    """For each hour ahead, a regression on the last 24 hours, the weekly mean and the hour."""

    mean: float
    weights: Floats

    @classmethod
    def fit(cls, windows: Windows) -> "Ridge":
        mean = mean_level(windows)
        terms = estimates(lambda window, time: _terms(window, time, mean), windows).astype(float)
        penalty, columns = PENALTY * np.eye(terms.shape[1]), []
        for truth in windows.targets.T:
            x, y = terms[np.isfinite(truth)], truth[np.isfinite(truth)] / mean - 1
            columns.append(np.linalg.solve(x.T @ x + penalty, x.T @ y))
        return cls(mean, np.column_stack(columns).astype(np.float32))

    def __call__(self, window: Tensor, time: Tensor) -> Tensor:
        return self.mean * tf.nn.relu(1 + tf.matmul(_terms(window, time, self.mean), self.weights))
