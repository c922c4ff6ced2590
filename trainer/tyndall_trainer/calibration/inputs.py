"""A window as the calibration models see it: bounded, in useful terms and free of gaps."""

from typing import NamedTuple

import numpy as np

from tyndall_shared.arrays import Floats
from tyndall_tables.windows import Windows
from tyndall_trainer.calibration.colocation import CORE
from tyndall_trainer.learning.backend import Tensor, tf
from tyndall_trainer.learning.features import fill_gaps, known_values


class Inputs(NamedTuple):
    """All but the last are [window, hour]."""

    log_pm25: Tensor  # ln(1 + raw PM2.5)
    temperature: Tensor
    humidity: Tensor
    size_ratios: list[Tensor]  # ln of each size channel over PM2.5
    known: Tensor  # [window, hour, channel]: 1 where measured, 0 where filled in

    @classmethod
    def of(cls, window: Tensor, medians: Floats) -> "Inputs":
        terms, known = _terms(window)
        log_pm25, temperature, humidity, *ratios = tf.unstack(
            fill_gaps(terms, known, medians), axis=-1
        )
        return cls(log_pm25, temperature, humidity, ratios, known)

    @property
    def pm25(self) -> Tensor:
        return tf.exp(self.log_pm25) - 1

    @property
    def pm25_known(self) -> Tensor:
        return self.known[..., CORE.index("pm25")]

    @property
    def humidity_known(self) -> Tensor:
        return self.known[..., CORE.index("humidity")]


def training_medians(windows: Windows) -> Floats:
    """The values that stand in for a channel which a whole window lacks."""
    terms, known = (each.numpy()[:, 0].T for each in _terms(windows.values[:, -1:]))
    medians = [np.median(t[k > 0]) if k.any() else 0 for t, k in zip(terms, known, strict=True)]
    return np.array(medians, np.float32)


def _terms(window: Tensor) -> tuple[Tensor, Tensor]:
    values, known = known_values(window)
    pm25, temperature, humidity, *sizes = tf.unstack(values, axis=-1)
    log_pm25, *log_sizes = (tf.math.log(1 + tf.nn.relu(mass)) for mass in (pm25, *sizes))
    terms = [
        log_pm25,
        tf.clip_by_value(temperature, -60.0, 80.0),
        tf.clip_by_value(humidity, 0.0, 100.0),
        *(log_size - log_pm25 for log_size in log_sizes),
    ]
    masks = tf.unstack(known, axis=-1)
    masks[len(CORE) :] = [mask * masks[0] for mask in masks[len(CORE) :]]
    return tf.stack(terms, axis=-1), tf.stack(masks, axis=-1)
