"""The anchored model: the physical one, times a bounded correction from small networks."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from tyndall_shared.hours import WINDOW_HOURS
from tyndall_trainer.calibration.air import Air
from tyndall_trainer.calibration.outages import with_random_outages
from tyndall_trainer.calibration.physical import Physical, error_scale
from tyndall_trainer.choices import Cell
from tyndall_trainer.learning.backend import Tensor, keras, ops, tf
from tyndall_trainer.learning.cells import recurrent_layer
from tyndall_trainer.learning.curve import LearningCurve
from tyndall_trainer.learning.estimator import features
from tyndall_trainer.learning.features import Scaler, harmonics
from tyndall_trainer.learning.fitting import Examples, Fitter, cosine_rounds
from tyndall_trainer.learning.windows import Windows
from tyndall_trainer.progress import track

BOUND = 0.7  # No network can more than double or halve the physical answer [ln].
STRENGTH = 0.85  # Shrinking the correction a little pays on later weeks.
MEMBERS = 2  # Of each of the three designs.

STEPS, ROUNDS, BATCH = 1000, 10, 72
LEARNING_RATE, WEIGHT_DECAY = 0.005, 0.1
OUTAGE_SHARE = 0.12
HUBER_WIDTH = 1.5  # In typical errors.
# In standard deviations. Temperature gets more, because it tells the season, and a network would
# use it to learn each season's drift by heart.
NOISE, TEMPERATURE_NOISE = 0.1, 0.5


def _features(base: Physical, window: Tensor, time: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The physical answer, the hours one by one, and a summary. Temperature leads in both."""
    air = Air.of(window, base.typical)
    estimate, pm, temperature, humidity = base.of_air(air), *air[:3]
    log_estimate, rise = tf.math.log(estimate + 1e-3), pm - pm[:, -1:]
    warmth = temperature - tf.reduce_mean(temperature, axis=1, keepdims=True)
    clock = harmonics(time[:, None] + np.arange(1 - WINDOW_HOURS, 1, dtype=np.float32), 24, 1)
    hourly = tf.stack([temperature, warmth, humidity, pm, rise, *air.size_ratios], axis=-1)
    summary = [
        *(temperature[:, -1], log_estimate, pm[:, -1], pm[:, -1] - log_estimate),
        *(rise[:, -hours] for hours in (2, 3, 4)),
        tf.reduce_mean(rise[:, -6:], axis=1),
        *(reduce(rise, axis=1) for reduce in (tf.reduce_mean, tf.reduce_min, tf.reduce_max)),
        tf.reduce_mean(tf.abs(pm[:, -6:] - pm[:, -7:-1]), axis=1),
        *(humidity[:, -1], humidity[:, -1] - humidity[:, -2]),
        *(tf.reduce_mean(humidity[:, -hours:], axis=1) for hours in (6, WINDOW_HOURS)),
        *(warmth[:, -1], warmth[:, -1] - warmth[:, -2]),
        tf.reduce_max(warmth, axis=1) - tf.reduce_min(warmth, axis=1),
    ]
    for ratio in air.size_ratios:
        summary += [ratio[:, -1], ratio[:, -2], tf.reduce_mean(ratio, axis=1)]
    missing = 1 - tf.concat([tf.reduce_mean(air.known[..., :1], axis=1), air.known[:, -1, 1:]], 1)
    return (
        estimate,
        tf.concat([hourly, clock], axis=-1),
        tf.concat([tf.stack(summary, axis=1), harmonics(time, 24, 2), missing], axis=1),
    )


def _network(hourly_width: int, summary_width: int, channels: int) -> keras.Model:
    """Independent members side by side, one output each. They err in different ways."""
    hourly, summary = keras.Input((WINDOW_HOURS, hourly_width)), keras.Input((summary_width,))
    dense, joined = keras.layers.Dense, keras.layers.Concatenate
    context = [summary[:, 1:2], summary[:, -channels:]]  # The physical answer; what is missing.
    hidden = []
    for _ in range(MEMBERS):
        hidden += [
            dense(16, "silu")(joined()([recurrent_layer(Cell.LSTM, 16)(hourly), *context])),
            dense(32, "silu")(dense(48, "silu")(summary)),
            dense(32, "tanh")(summary),
        ]
    outputs = [dense(1, kernel_initializer="zeros")(each) for each in hidden]
    return keras.Model([hourly, summary], joined()(outputs))


def _loss(outputs: Tensor, truth: Tensor, base: Tensor, scale: Tensor) -> Tensor:
    errors = (base[:, None] * ops.exp(BOUND * ops.tanh(outputs)) - truth[:, None]) / scale[:, None]
    return ops.mean(ops.sqrt(1 + errors**2) - 1, axis=1)


@dataclass(frozen=True)
class Anchored:
    base: Physical
    scalers: tuple[Scaler, Scaler]
    network: keras.Model
    curve: LearningCurve
    strength: float = STRENGTH

    def __call__(self, window: Tensor, time: Tensor) -> Tensor:
        estimate, hourly, summary = _features(self.base, window, time)
        outputs = self.network([self.scalers[0](hourly), self.scalers[1](summary)])
        return estimate * tf.exp(self.strength * BOUND * tf.reduce_mean(tf.tanh(outputs), axis=1))


class AnchoredTrainer:
    def __init__(self) -> None:
        self._fitter: Fitter | None = None

    def fit(self, windows: Windows, seed: int, watched: Windows | None = None) -> Anchored:
        """`watched` windows only draw the learning curve; they change nothing."""
        rng, base, count = np.random.default_rng(seed), Physical.fit(windows), len(windows)
        both = Windows.joined([windows, with_random_outages(windows, rng)])
        examples, scalers = _examples(base, both)
        later = _examples(base, watched, scalers)[0] if watched else None

        shape = (examples[0].shape[-1], examples[1].shape[-1], windows.values.shape[-1])
        fitter = self._fitter = self._fitter or Fitter(
            lambda: _network(*shape), _loss, keras.optimizers.AdamW(weight_decay=WEIGHT_DECAY)
        )
        fitter.restart(seed)
        curve = LearningCurve()
        for rates in track(cosine_rounds(LEARNING_RATE, STEPS, ROUNDS), "Training", ROUNDS):
            size = len(rates) * BATCH
            rows = rng.integers(count, size=size) + count * (rng.random(size) < OUTAGE_SHARE)
            drawn = _jittered([part[rows] for part in examples], rng)
            curve.training.append(fitter.train(drawn, np.arange(size).reshape(-1, BATCH), rates))
            if later:
                curve.validation.append(fitter.loss(later))
        return Anchored(base, scalers, fitter.snapshot(), curve)


def _examples(
    base: Physical, windows: Windows, scalers: tuple[Scaler, Scaler] | None = None
) -> tuple[Examples, tuple[Scaler, Scaler]]:
    estimate, hourly, summary = features(partial(_features, base), windows)
    scalers = scalers or (Scaler.fit(hourly[:, -1]), Scaler.fit(summary))
    inputs = scalers[0](hourly).numpy(), scalers[1](summary).numpy()
    scale = HUBER_WIDTH * error_scale(estimate, windows.targets)
    return (*inputs, windows.targets, estimate, scale), scalers


def _jittered(examples: Examples, rng: np.random.Generator) -> Examples:
    hourly, summary, *rest = examples
    season = TEMPERATURE_NOISE * rng.standard_normal((len(summary), 1), np.float32)
    hourly[..., 0] += season
    summary[:, :1] += season
    return hourly, summary + NOISE * rng.standard_normal(summary.shape, np.float32), *rest
