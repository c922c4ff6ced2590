"""The physical model: water uptake, passing spikes and a power law, in a dozen parameters."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from tyndall_shared.channels import SATURATED_HUMIDITY
from tyndall_shared.hours import HOUR_S, WINDOW_HOURS
from tyndall_trainer.calibration.air import Air, typical_air
from tyndall_trainer.learning.backend import Tensor, tf
from tyndall_trainer.learning.features import Scaler
from tyndall_trainer.learning.windows import Floats, Windows


class Prior(NamedTuple):
    expected: float
    low: float
    high: float
    spread: float


PRIORS = {
    "offset": Prior(0.1, 0, 2, 1),  # What the sensor cannot see, as a share of the mean.
    "log_gain": Prior(0, -5, 5, 10),
    "exponent": Prior(0.9, 0.6, 1.3, 0.3),  # Bounded, so that the answer never flattens.
    "kappa": Prior(0.1, 0, 1, 0.3),  # Water uptake.
    "lag": Prior(0.2, 0, 0.8, 0.3),  # The previous hour's weight.
    "threshold": Prior(0.5, -0.5, 2, 0.5),  # How far above the background a spike begins [ln].
    "dry_damping": Prior(0.4, 0, 0.8, 0.1),  # The share of a spike that is removed.
    "humid_damping": Prior(0.5, 0, 1, 0.5),  # The share of the rest that is, in humid air.
}
# The gain per standard deviation of temperature, and of each size ratio [ln].
SENSITIVITY = Prior(0, -0.4, 0.4, 0.1)
PRIOR_WEIGHT = 5.0

BACKGROUND_MEMORY_HOURS = 12
HALF_LIFE_DAYS = 60
OLDEST_WEIGHT = 0.2
FITTED_WINDOWS = 3000


def growth_factor(humidity: Tensor, kappa: Tensor) -> Tensor:
    """Wet over dry mass by κ-Köhler theory (Crilley et al., AMT 11, 709, 2018)."""
    capped = tf.minimum(humidity, SATURATED_HUMIDITY)
    return 1 + kappa / 1.65 * capped / (100 - capped)


def error_scale(estimate: Floats, truth: Floats) -> Floats:
    """A robust size for each hour's error, which grows as the root of the level."""
    shape = np.sqrt(estimate / estimate.mean() + 0.2)
    scale: Floats = shape * (1.48 * np.median(np.abs(estimate - truth) / shape) + 1e-2)
    return scale


def _response(parameters: Tensor, log_pm25: Tensor, humidity: Tensor, others: Tensor) -> Tensor:
    """PM2.5 over its training mean. `log_pm25` is relative to its typical value."""
    offset, log_gain, exponent, kappa, lag, threshold, dry_damping, humid_damping = tf.unstack(
        parameters[: len(PRIORS)], num=len(PRIORS)
    )
    dry = log_pm25 - tf.math.log(growth_factor(humidity, kappa))
    # A harmonic mean follows the cleaner hours, so fog barely lifts it and lasting smoke does.
    memory = np.exp(np.arange(WINDOW_HOURS, dtype=np.float32) / BACKGROUND_MEMORY_HOURS)
    background = -tf.math.log(
        tf.reduce_sum(tf.exp(-dry) * (memory / memory.sum()), axis=1, keepdims=True)
    )
    spike = tf.nn.softplus(4 * (dry[:, -2:] - background - threshold)) / 4
    humid = tf.sigmoid((humidity[:, -2:] - 70) / 8)
    damped = dry[:, -2:] - spike * (dry_damping + (1 - dry_damping) * humid_damping * humid)
    level = lag * damped[:, 0] + (1 - lag) * damped[:, 1]
    gain = log_gain + tf.reduce_sum(others * parameters[len(PRIORS) :], axis=1)
    return offset + tf.exp(gain + exponent * level)


@functools.cache
def _traced_response() -> Callable[..., Tensor]:
    shapes = ([None], [None, WINDOW_HOURS], [None, WINDOW_HOURS], [None, None])
    signature = [tf.TensorSpec(shape) for shape in shapes]
    traced: Callable[..., Tensor] = tf.function(_response, signature, autograph=False)
    return traced


def _others(air: Air) -> Tensor:
    return tf.stack([each[:, -1] for each in (air.temperature, *air.size_ratios)], axis=1)


@dataclass(frozen=True)
class Physical:
    typical: Floats
    scaler: Scaler
    mean: float  # The reference's [µg/m³].
    parameters: Floats

    @classmethod
    def fit(cls, windows: Windows) -> "Physical":
        """Robust least squares, held gently to the priors, with recent weeks weighing most."""
        windows = windows.thinned(FITTED_WINDOWS)
        typical, truth = typical_air(windows), windows.targets
        air, mean = Air.of(windows.values, typical), max(float(truth.mean()), 0.1)
        scaler = Scaler.fit(_others(air).numpy())
        terms = (air.log_pm25 - typical[0], air.humidity, scaler(_others(air)))
        priors = [*PRIORS.values(), *[SENSITIVITY] * len(scaler.centre)]
        expected, low, high, spread = np.array(priors).T
        age_days = (windows.starts_s.max() - windows.starts_s) / (24 * HOUR_S)
        weights = OLDEST_WEIGHT + 0.5 ** (age_days / HALF_LIFE_DAYS)

        def estimate(parameters: Floats) -> Floats:
            return np.asarray(mean * _traced_response()(np.float32(parameters), *terms).numpy())

        def residuals(parameters: Floats, scale: Floats) -> Floats:
            errors = (estimate(parameters) - truth).astype(np.float64) / scale
            softened = np.sign(errors) * np.sqrt(2 * (np.sqrt(1 + errors**2) - 1))
            pull = PRIOR_WEIGHT * (parameters - expected) / spread
            return np.concatenate([softened * np.sqrt(weights / weights.mean()), pull])

        def slopes(parameters: Floats, scale: Floats) -> Floats:
            # The solver's own steps would be lost in float32's rounding.
            here, steps = residuals(parameters, scale), 1e-3 * np.eye(len(parameters))
            return np.column_stack(
                [(residuals(parameters + s, scale) - here) / 1e-3 for s in steps]
            )

        parameters, level = expected, (truth.clip(0) + mean) / 2
        for _ in range(2):  # The errors' scale depends on the fit, and the fit on the scale.
            arguments = (error_scale(level, truth),)
            parameters = least_squares(
                residuals, parameters, slopes, (low, high), ftol=1e-4, max_nfev=15, args=arguments
            ).x
            level = estimate(parameters)
        return cls(typical, scaler, mean, parameters.astype(np.float32))

    def __call__(self, window: Tensor, time: Tensor) -> Tensor:
        return self.of_air(Air.of(window, self.typical))

    def of_air(self, air: Air) -> Tensor:
        terms = (air.log_pm25 - self.typical[0], air.humidity, self.scaler(_others(air)))
        return self.mean * _response(tf.constant(self.parameters), *terms)
