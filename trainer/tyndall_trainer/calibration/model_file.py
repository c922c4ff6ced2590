"""Wrapping a fitted calibration, its smoke guard and its interval into one model file."""

from dataclasses import replace
from typing import Any

from tyndall_shared.hours import WINDOW_HOURS
from tyndall_shared.model_card import ModelCard
from tyndall_tables.windows import Windows, measured_range
from tyndall_trainer.calibration.inputs import Inputs, training_medians
from tyndall_trainer.calibration.intervals import Interval, ValidationErrors
from tyndall_trainer.calibration.outages import with_outage
from tyndall_trainer.calibration.smoke import SmokeGuard
from tyndall_trainer.learning.backend import Tensor, tf
from tyndall_trainer.learning.estimator import Estimator
from tyndall_trainer.learning.export import export
from tyndall_trainer.learning.features import known_time
from tyndall_trainer.learning.graph import model_file

MAX_GUARD_WINDOWS = 10_000


def calibration_file(
    estimator: Estimator,
    windows: Windows,
    channels: tuple[str, ...],
    errors: ValidationErrors,
    gain_error: float = 0.0,
    **card: Any,
) -> bytes:
    """`windows` are what it was fitted on, and `card` the fields that they do not tell."""
    windows = replace(windows, values=windows.values[..., : len(channels)])
    newest = dict(zip(channels, windows.values[:, -1].T, strict=True), reference=windows.targets)
    described = ModelCard(
        kind="calibration",
        channels=channels,
        window_hours=WINDOW_HOURS,
        ranges={name: measured_range(values) for name, values in newest.items()},
        period=windows.period,
        **card,
    )
    interval = Interval.fit(errors, windows, gain_error)
    windows = windows.thinned(MAX_GUARD_WINDOWS)
    medians = training_medians(windows)
    guard = SmokeGuard.fit(windows, Inputs.of(windows.values, medians), channels)

    def answer(window: Tensor, time: Tensor) -> Tensor:
        inputs = Inputs.of(window, medians)
        pm25 = tf.maximum(estimator(window, known_time(time)), guard.floor(inputs))
        low, high = interval.bounds(pm25, inputs)
        raised_by = tf.nn.relu(guard.top(pm25, inputs) - high)
        return tf.stack([pm25, low, high + raised_by, raised_by], axis=1)

    damaged = [with_outage(windows.thinned(32), each) for each in ("first_hour", "no_climate")]
    examples = Windows.joined([windows.thinned(192), *damaged])
    return model_file(export(answer, examples.inputs), described)
