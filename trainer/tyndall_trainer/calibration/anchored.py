"""The anchored model: the physical one, times a bounded correction from small networks."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from tyndall_shared.hours import WINDOW_HOURS
from tyndall_tables.windows import Windows
from tyndall_trainer.calibration.inputs import Inputs
from tyndall_trainer.calibration.outages import with_random_outages
from tyndall_trainer.calibration.physical import Physical
from tyndall_trainer.calibration.physical_fit import error_scale
from tyndall_trainer.learning.backend import Tensor, keras, ops, tf
from tyndall_trainer.learning.curve import LearningCurve
from tyndall_trainer.learning.estimator import features
from tyndall_trainer.learning.features import Scaler, harmonics
from tyndall_trainer.learning.fitting import Examples, Fitter, cosine_rounds

BOUND = 0.7  # No network can more than double or halve the physical answer [ln].
STRENGTH = 0.7  # Shrinking the correction a little pays on later weeks.
MEMBERS = 3  # Of each of the two designs.
# Above this quantile of the physical answers in training, the correction fades out.
FAMILIAR_QUANTILE = 0.98

STEPS, ROUNDS, BATCH = 1000, 10, 72
LEARNING_RATE, WEIGHT_DECAY = 0.005, 0.1
OUTAGE_SHARE = 0.12
MAX_FITTED_WINDOWS = 20_000
HUBER_WIDTH = 1.5  # In typical errors.
# In standard deviations. Temperature gets more, because it tells the season, and a network would
# use it to learn each season's drift by heart.
NOISE, TEMPERATURE_NOISE = 0.1, 0.5
TEMPERATURE_COLUMN = 0


class Features(NamedTuple):
    estimate: Tensor  # The physical answer [µg/m³].
    summary: Tensor  # [window, feature]


def _features(base: Physical, window: Tensor, time: Tensor) -> Features:
    inputs = Inputs.of(window, base.scales.medians)
    estimate, pm, humidity = base.of_inputs(inputs), inputs.log_pm25, inputs.humidity
    log_estimate, rise = tf.math.log(estimate + 0.5), pm - pm[:, -1:]
    warmth = inputs.temperature - tf.reduce_mean(inputs.temperature, axis=1, keepdims=True)
    summary = [
        inputs.temperature[:, -1],  # At TEMPERATURE_COLUMN.
        *(log_estimate, pm[:, -1], pm[:, -1] - log_estimate),
        *(rise[:, -hours] for hours in (2, 3, 4)),
        tf.reduce_mean(rise[:, -6:], axis=1),
        *(reduce(rise, axis=1) for reduce in (tf.reduce_mean, tf.reduce_min, tf.reduce_max)),
        tf.reduce_mean(tf.abs(pm[:, -6:] - pm[:, -7:-1]), axis=1),
        *(humidity[:, -1], humidity[:, -1] - humidity[:, -2]),
        *(tf.reduce_mean(humidity[:, -hours:], axis=1) for hours in (6, WINDOW_HOURS)),
        *(warmth[:, -1], warmth[:, -1] - warmth[:, -2]),
        tf.reduce_max(warmth, axis=1) - tf.reduce_min(warmth, axis=1),
        1 - tf.reduce_mean(inputs.pm25_known, axis=1),
    ]
    for ratio in inputs.size_ratios:
        summary += [ratio[:, -1], ratio[:, -2], tf.reduce_mean(ratio, axis=1)]
    missing_channels = 1 - inputs.known[:, -1, 1:]
    columns = [tf.stack(summary, axis=1), harmonics(time, 24, 2), missing_channels]
    return Features(estimate, tf.concat(columns, axis=1))


def _network(width: int) -> keras.Model:
    """Independent members side by side, one output each. They err in different ways."""

    def each_member(inputs: Tensor, units: int, activation: str | None = None) -> Tensor:
        # One layer for all members compiles several times faster than a layer for each. Keras
        # counts the members into the fans, which the scale undoes; the output starts at zero.
        glorot = keras.initializers.VarianceScaling(MEMBERS, "fan_avg", "uniform")
        kernel = glorot if activation else "zeros"
        layer = keras.layers.EinsumDense("bmi,mio->bmo", (MEMBERS, units), activation, "mo", kernel)
        return layer(inputs)

    summary = keras.Input((width,))
    copies = keras.layers.RepeatVector(MEMBERS)(summary)
    deep = each_member(each_member(copies, 48, "silu"), 32, "silu")
    shallow = each_member(copies, 32, "tanh")
    outputs = ops.concatenate([each_member(deep, 1), each_member(shallow, 1)], axis=1)
    return keras.Model(summary, outputs[..., 0])


def _loss(outputs: Tensor, truth: Tensor, base: Tensor, scale: Tensor) -> Tensor:
    errors = (base[:, None] * ops.exp(BOUND * ops.tanh(outputs)) - truth[:, None]) / scale[:, None]
    return ops.mean(ops.sqrt(1 + errors**2) - 1, axis=1)


@dataclass(frozen=True)
class Anchored:
    base: Physical
    scaler: Scaler
    network: keras.Model
    familiar: float  # The highest physical answer that gets the whole correction [µg/m³].
    curve: LearningCurve
    strength: float = STRENGTH

    def __call__(self, window: Tensor, time: Tensor) -> Tensor:
        estimate, summary = _features(self.base, window, time)
        correction = BOUND * tf.reduce_mean(tf.tanh(self.network(self.scaler(summary))), axis=1)
        # A network's bend would carry on into air that it has never seen, mostly downwards.
        fade = tf.square(self.familiar / tf.maximum(estimate, self.familiar))
        return estimate * tf.exp(self.strength * fade * correction)


class AnchoredTrainer:
    def __init__(self) -> None:
        self._fitter: Fitter | None = None

    def fit(
        self, base: Physical, windows: Windows, seed: int, later: Windows | None = None
    ) -> Anchored:
        """`later` windows only draw the learning curve; they change nothing."""
        rng, windows = np.random.default_rng(seed), windows.thinned(MAX_FITTED_WINDOWS)
        both = Windows.joined([windows, with_random_outages(windows, rng)])
        examples, scaler = _examples(base, both)
        later_examples = _examples(base, later, scaler)[0] if later else None

        summary, _, estimate, _ = examples
        fitter = self._fitter = self._fitter or Fitter(
            partial(_network, summary.shape[-1]),
            _loss,
            keras.optimizers.AdamW(weight_decay=WEIGHT_DECAY),
        )
        fitter.restart(seed)
        curve, count = LearningCurve(), len(windows)
        for rates in cosine_rounds(LEARNING_RATE, STEPS, ROUNDS):
            size = len(rates) * BATCH
            rows = rng.integers(count, size=size)
            rows[rng.random(size) < OUTAGE_SHARE] += count  # Each one's copy with an outage.
            drawn = _jittered([part[rows] for part in examples], rng)
            curve.training.append(fitter.train(drawn, np.arange(size).reshape(-1, BATCH), rates))
            if later_examples:
                curve.validation.append(fitter.loss(later_examples))
        familiar = float(np.quantile(estimate[:count], FAMILIAR_QUANTILE))
        return Anchored(base, scaler, fitter.snapshot(), familiar, curve)


def _examples(
    base: Physical, windows: Windows, scaler: Scaler | None = None
) -> tuple[Examples, Scaler]:
    estimate, summary = features(partial(_features, base), windows)
    scaler = scaler or Scaler.fit(summary)
    scale = HUBER_WIDTH * error_scale(estimate, windows.targets, power=0.5)
    return (scaler(summary).numpy(), windows.targets, estimate, scale), scaler


def _jittered(examples: Examples, rng: np.random.Generator) -> Examples:
    summary, *rest = examples
    summary[:, TEMPERATURE_COLUMN] += TEMPERATURE_NOISE * rng.standard_normal(len(summary))
    return summary + NOISE * rng.standard_normal(summary.shape, np.float32), *rest
