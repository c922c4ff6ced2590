"""The linear forecaster: a baseline, and the forecast that the network corrects."""

from dataclasses import dataclass

import numpy as np

from tyndall_shared.arrays import Floats
from tyndall_tables.windows import Windows
from tyndall_trainer.forecasting.week import DAY_H, Week
from tyndall_trainer.learning.backend import Tensor, tf
from tyndall_trainer.learning.features import evaluate, harmonics

PENALTY = 30.0  # Worth about this many hours of data, so it fades on a long record.
CONSTANT_TERM = 100.0  # Large, so that the penalty leaves the intercept alone.
MIN_MEAN = 0.1  # [µg/m³]
MIN_ERROR = 0.01  # Relative.


def _terms(week: Week, time: Tensor) -> Tensor:
    mean = week.mean
    anomalies = tf.concat([week.last_day, mean], axis=1) - 1
    constant = CONSTANT_TERM * tf.ones_like(mean)
    return tf.concat([anomalies, harmonics(time, DAY_H, 4), constant], axis=1)


@dataclass(frozen=True)
class Ridge:
    """For each hour ahead, a regression on the last 24 hours, the weekly mean and the hour."""

    mean: float  # Of the training hours [µg/m³].
    weights: Floats
    errors: Floats  # The relative RMSE in training, for each hour ahead.

    @classmethod
    def fit(cls, windows: Windows) -> "Ridge":
        mean = max(float(windows.values[:, -1].mean()), MIN_MEAN)
        terms = evaluate(lambda window, time: _terms(Week.of(window, mean), time), windows)
        penalty = PENALTY * np.eye(terms.shape[1])
        weights, errors = [], []
        for truth in windows.targets.T:
            measured = np.isfinite(truth)
            x, y = terms[measured].astype(float), truth[measured] / mean - 1
            solution = np.linalg.solve(x.T @ x + penalty, x.T @ y)
            weights.append(solution)
            errors.append(max(np.std(x @ solution - y), MIN_ERROR))
        return cls(mean, np.column_stack(weights).astype(np.float32), np.array(errors, np.float32))

    def relative_forecast(self, week: Week, time: Tensor) -> Tensor:
        return tf.nn.relu(1 + tf.matmul(_terms(week, time), self.weights))

    def __call__(self, window: Tensor, time: Tensor) -> Tensor:
        return self.mean * self.relative_forecast(Week.of(window, self.mean), time)
