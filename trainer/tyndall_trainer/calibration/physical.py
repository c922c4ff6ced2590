"""The physical model: a straight line on the dry mass, less the spikes that no monitor sees."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import NamedTuple

import numpy as np

from tyndall_shared.arrays import Floats
from tyndall_shared.channels import SATURATED_HUMIDITY
from tyndall_shared.hours import WINDOW_HOURS
from tyndall_tables.windows import Windows
from tyndall_trainer.calibration.colocation import CORE
from tyndall_trainer.calibration.inputs import Inputs, training_medians
from tyndall_trainer.learning.backend import Tensor, tf
from tyndall_trainer.learning.features import Scaler

DRY_THRESHOLD = 0.8  # Where a spike begins in dry air, over the background [ln].
BACKGROUND_MEMORY_HOURS = 12
# An unmeasured hour stands in the background as the median air, with this share of its weight.
UNMEASURED_WEIGHT = 0.3
MIN_NEWEST_SHARE = 0.75  # However a monitor lags, a plume shows in its first hour.
# PM1 over PM2.5 on a Sensirion sensor: smoke and smog lie above these, and fog below.
COARSE_BELOW, FINE_ABOVE = 0.88, 0.85
# What the gain and the offset may depend on. The sizes are ln of their ratio to PM2.5.
CONDITIONS = ("humidity", "temperature", "pm1", "pm10")
PREVIOUS, NEWEST = 0, 1


def growth_factor(humidity: Tensor, kappa: Tensor) -> Tensor:
    """Wet over dry mass by κ-Köhler theory (Crilley et al., AMT 11, 709, 2018)."""
    capped = tf.minimum(humidity, SATURATED_HUMIDITY)
    return 1 + kappa / 1.65 * capped / (100 - capped)


class Terms(NamedTuple):
    """What the formula needs of each window. The first three are [previous and newest, window]."""

    raw: Tensor  # 1 + PM2.5, over its training median
    water: Tensor  # The growth factor's rise for κ = 1
    humid: Tensor  # From 0 in dry air to 1 in humid air
    # The background is a harmonic mean, which fog barely lifts and lasting smoke does. Its
    # reciprocal is linear in κ, and these are the two parts.
    inverse_background: Tensor
    inverse_background_water: Tensor
    coarseness: Tensor
    fine: Tensor
    standardised: Tensor  # [condition, window]

    def rows(self, chosen: Tensor) -> "Terms":
        return Terms(*(each[..., chosen] for each in self))


@dataclass(frozen=True)
class Scales:
    """The training data's scales, in which the coefficients are stated."""

    channels: tuple[str, ...]
    medians: Floats
    scaler: Scaler
    mean: float  # The reference's [µg/m³].

    @classmethod
    def of(cls, windows: Windows, channels: tuple[str, ...]) -> "Scales":
        medians = training_medians(windows)
        conditions = _conditions(Inputs.of(windows.values, medians), channels)
        mean = max(float(windows.targets.mean()), 0.1)
        return cls(channels, medians, Scaler.fit(conditions.numpy()), mean)

    def terms(self, inputs: Inputs) -> Terms:
        raw = tf.exp(inputs.log_pm25 - self.medians[CORE.index("pm25")])
        water, known = growth_factor(inputs.humidity, 1.0) - 1, inputs.pm25_known
        memory = np.exp(np.arange(WINDOW_HOURS, dtype=np.float32) / BACKGROUND_MEMORY_HOURS)
        measured = memory * known / raw
        unmeasured = memory * (1 - known) * UNMEASURED_WEIGHT
        total = tf.reduce_sum(memory * known + unmeasured, axis=1)
        conditions = _conditions(inputs, self.channels)
        # For a sensor without PM1 this is 0, which counts as fine particles.
        pm1_ratio = conditions[:, CONDITIONS.index("pm1")]
        return Terms(
            raw=tf.transpose(raw[:, -2:]),
            water=tf.transpose(water[:, -2:]),
            humid=tf.transpose(tf.sigmoid((inputs.humidity[:, -2:] - 70) / 8)),
            inverse_background=tf.reduce_sum(measured + unmeasured, axis=1) / total,
            inverse_background_water=tf.reduce_sum(measured * water, axis=1) / total,
            coarseness=tf.nn.relu(np.log(COARSE_BELOW) - pm1_ratio),
            fine=tf.sigmoid((pm1_ratio - np.log(FINE_ABOVE)) / 0.04),
            standardised=tf.transpose(self.scaler(conditions)),
        )


def _conditions(inputs: Inputs, channels: tuple[str, ...]) -> Tensor:
    known = dict(zip(channels[len(CORE) :], inputs.size_ratios, strict=True))
    known |= {"humidity": inputs.humidity, "temperature": inputs.temperature}
    absent = tf.zeros_like(inputs.humidity)
    return tf.stack([known.get(name, absent)[:, -1] for name in CONDITIONS], axis=1)


# The formula is written once, for `xp` NumPy while it is fitted and TensorFlow when it is used.


def _softplus(xp: ModuleType, x: Tensor, sharpness: float) -> Tensor:
    return xp.maximum(x, 0.0) + xp.log(1 + xp.exp(-sharpness * xp.abs(x))) / sharpness


def dry_level(xp: ModuleType, c: Mapping[str, float], terms: Terms) -> Tensor:
    """The raw value less its water and its false spikes, over the training median."""
    dry = terms.raw / (1 + c["kappa"] * terms.water)
    rise = xp.log(dry * (terms.inverse_background + c["kappa"] * terms.inverse_background_water))
    humid_spike, dry_spike = (_softplus(xp, rise - t, 4) for t in (c["threshold"], DRY_THRESHOLD))
    spike = terms.humid * humid_spike + (1 - terms.humid) * dry_spike
    damped = dry * xp.exp(-c["damping"] * (1 - c["fine_exemption"] * terms.fine) * spike)
    previous, newest = damped[PREVIOUS], damped[NEWEST]
    return xp.maximum(c["lag"] * previous + (1 - c["lag"]) * newest, MIN_NEWEST_SHARE * newest)


def response(xp: ModuleType, c: Mapping[str, float], terms: Terms, knee: float) -> Tensor:
    """PM2.5 over its training mean."""
    humidity, temperature, pm1, pm10 = (terms.standardised[row] for row in range(len(CONDITIONS)))
    level = dry_level(xp, c, terms)
    gain = xp.exp(
        c["temperature_gain"] * temperature
        + c["pm1_gain"] * pm1
        + c["pm10_gain"] * pm10
        - c["fog"] * terms.coarseness * terms.humid[NEWEST]
        + c["log_gain"]
    )
    # Noise in clean air flattens a fitted line and lifts its offset, and such a line reads low in
    # smog. So above the knee the offset grows with the level, which makes the answer proportional.
    offset = c["offset"] + max(c["offset"], 0.0) * xp.maximum(level / knee - 1, 0.0)
    weather = c["humidity_offset"] * humidity + c["temperature_offset"] * temperature
    return _softplus(xp, gain * level + offset + weather, 10)


@dataclass(frozen=True)
class Physical:
    scales: Scales
    coefficients: dict[str, float]  # `physical_fit.PRIORS` says what each means.
    knee: float

    def __call__(self, window: Tensor, time: Tensor) -> Tensor:
        return self.of_inputs(Inputs.of(window, self.scales.medians))

    def of_inputs(self, inputs: Inputs) -> Tensor:
        terms = self.scales.terms(inputs)
        return self.scales.mean * response(tf.math, self.coefficients, terms, self.knee)
