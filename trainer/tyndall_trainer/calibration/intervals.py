"""A calibration's 90 % interval: the errors seen in validation, and those of a new season."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from tyndall_shared.arrays import Floats
from tyndall_tables.scores import NOMINAL_COVERAGE
from tyndall_tables.windows import Windows
from tyndall_trainer.calibration.colocation import CORE
from tyndall_trainer.calibration.inputs import Inputs
from tyndall_trainer.calibration.outages import with_outage
from tyndall_trainer.calibration.physical_fit import recency_weights
from tyndall_trainer.calibration.selection import Validation
from tyndall_trainer.learning.backend import Tensor, tf
from tyndall_trainer.learning.error_size import CORRELATED_HOURS, typical_error
from tyndall_trainer.learning.estimator import estimates

WIDENED_FOR = ("first_hour", "no_temperature", "no_humidity", "no_sizes")
MIN_WIDENING = 1.1
OUTAGE_WINDOWS = 300

# The gain depends on what the particles are made of, and a co-location has seen only some kinds.
# These are standard deviations of its relative error, as long records show them.
MONTH_GAIN_ERROR, MONTH_HOURS = 0.1, 720  # It falls as the root of the record's length.
NEW_SEASON_GAIN_ERROR, NEW_SEASON_DEGREES = 0.2, 5.0  # Reached this far outside the usual days.
NEW_LEVEL_GAIN_ERROR = 0.2  # Reached at e times the 90th percentile in training.
NORMAL_QUANTILE = NormalDist().inv_cdf((1 + NOMINAL_COVERAGE) / 2)


@dataclass(frozen=True)
class ValidationErrors:
    """Nine errors in ten were within `floor + share · estimate`; an outage adds to the variance."""

    floor: float  # [µg/m³]
    share: float
    extra_variance: dict[str, float]

    @classmethod
    def of(cls, validations: Sequence[Validation]) -> "ValidationErrors":
        unseen = Windows.joined(each.unseen for each in validations)
        estimate = np.concatenate([each.estimates for each in validations])
        floor, share = typical_error(estimate, unseen.targets - estimate)

        def multiples(estimate: Floats, truth: Floats) -> Floats:
            return np.asarray(np.abs(truth - estimate) / (floor + share * estimate))

        quantile = np.quantile(
            multiples(estimate, unseen.targets),
            NOMINAL_COVERAGE,
            weights=recency_weights(unseen),
            method="inverted_cdf",
        )
        multiple = max(float(quantile) * (1 + CORRELATED_HOURS / len(unseen)) ** 0.5, 0.5)
        outages = np.hstack([multiples(*_under_outages(each)) for each in validations])
        intact, *with_outages = np.quantile(outages, NOMINAL_COVERAGE, axis=1) + 1e-3
        extra = [float(max(each / intact, MIN_WIDENING) ** 2 - 1) for each in with_outages]
        return cls(
            float(multiple * floor),
            float(multiple * share),
            dict(zip(WIDENED_FOR, extra, strict=True)),
        )

    def half_width(self, estimate: Tensor, inputs: Inputs) -> Tensor:
        lost = 1 - inputs.known
        _, temperature, humidity, *sizes = tf.unstack(lost[:, -1], axis=-1)
        shares = [tf.reduce_mean(1 - inputs.pm25_known[:, :-1], axis=1), temperature, humidity]
        shares += [sum(sizes) / len(sizes)] if sizes else []
        extra = zip(WIDENED_FOR, shares, strict=False)
        widening = tf.sqrt(1 + sum(self.extra_variance[name] * share for name, share in extra))
        return (estimate * self.share + self.floor) * widening


def _under_outages(validation: Validation) -> Floats:
    """Estimates and truth, [intact and then each outage, window], from one call to the model."""
    intact = validation.unseen.thinned(OUTAGE_WINDOWS)
    cases = Windows.joined([intact, *(with_outage(intact, name) for name in WIDENED_FOR)])
    both = np.stack([estimates(validation.estimator, cases), cases.targets])
    return both.reshape(2, -1, len(intact))


@dataclass(frozen=True)
class Interval:
    errors: ValidationErrors
    gain_variance: float  # In any season and at any level.
    usual_temperatures: tuple[float, float]  # The range of daily means in training [°C].
    reference_p90: float  # The 90th percentile in training [µg/m³].

    @classmethod
    def fit(cls, errors: ValidationErrors, windows: Windows, gain_error: float) -> "Interval":
        """`gain_error` is relative, and one that no validation on `windows` could have shown."""
        hours = len(np.unique(windows.starts_s))
        days = np.nanmean(windows.values[..., CORE.index("temperature")], axis=1)
        coldest, warmest = np.quantile(days, [0.05, 0.95]).tolist()
        return cls(
            errors,
            gain_error**2 + MONTH_GAIN_ERROR**2 * MONTH_HOURS / hours,
            (coldest, warmest),
            max(float(np.quantile(windows.targets, 0.9)), 1.0),
        )

    def bounds(self, estimate: Tensor, inputs: Inputs) -> tuple[Tensor, Tensor]:
        day = tf.reduce_mean(inputs.temperature, axis=1)
        coldest, warmest = self.usual_temperatures
        new_season = tf.maximum(coldest - day, day - warmest) / NEW_SEASON_DEGREES
        new_level = tf.math.log(tf.maximum(estimate / self.reference_p90, 1.0))
        variance = (
            self.gain_variance
            + tf.square(NEW_SEASON_GAIN_ERROR * tf.clip_by_value(new_season, 0.0, 1.0))
            + tf.square(NEW_LEVEL_GAIN_ERROR * tf.minimum(new_level, 1.0))
        )
        seen = self.errors.half_width(estimate, inputs)
        half_width = tf.sqrt(tf.square(seen) + variance * tf.square(NORMAL_QUANTILE * estimate))
        return tf.nn.relu(estimate - half_width), estimate + half_width
