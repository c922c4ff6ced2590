"""Judging models on hours later than their training: to choose one, and to size its errors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tyndall_trainer.calibration.outages import with_outage
from tyndall_trainer.learning.backend import Tensor, tf
from tyndall_trainer.learning.estimator import Estimator, estimates
from tyndall_trainer.learning.features import known_values
from tyndall_trainer.learning.intervals import NOMINAL_COVERAGE, ErrorModel
from tyndall_trainer.learning.scores import rmse
from tyndall_trainer.learning.windows import Floats, Windows

FOLDS = (0.4, 0.6, 0.8)

# What a model's validation error is multiplied by. Each fold has less data than the final fit,
# which flatters simple models, and a straight line carries over to a new season worst of all.
HANDICAPS = {"anchored": 1.0, "blend": 1.04, "physical": 1.07, "mlr": 1.2}

WIDENED_FOR = ("first_hour", "no_temperature", "no_humidity", "no_sizes")
LEAST_WIDENING = 1.1
OUTAGE_WINDOWS = 600
# Added to the typical error for each µg/m³ above the highest reference value in training.
EXTRAPOLATION_ERROR = 0.25


class Trial(NamedTuple):
    """A fitted model, and later hours that it has not seen."""

    estimator: Estimator
    later: Windows


def choose(trials: Mapping[str, Sequence[Trial]]) -> str:
    """The model with the least error, by the geometric mean so that no season dominates."""

    def handicapped_error(name: str) -> float:
        errors = [rmse(estimates(*trial), trial.later.targets) + 1e-6 for trial in trials[name]]
        return HANDICAPS[name] * float(np.exp(np.mean(np.log(errors))))

    return min(HANDICAPS, key=handicapped_error)


@dataclass(frozen=True)
class Uncertainty:
    """A model's errors, and how much each outage adds to their variance."""

    errors: ErrorModel
    extra_variance: dict[str, float]

    @classmethod
    def fit(cls, trials: Sequence[Trial]) -> "Uncertainty":
        later = [trial.later for trial in trials]
        estimate = np.concatenate([estimates(*trial) for trial in trials])
        errors = ErrorModel.fit(estimate, np.concatenate([each.targets for each in later]))

        estimate, truth = np.concatenate([_under_outages(trial) for trial in trials], axis=-1)
        multiples = np.abs(truth - estimate) / errors.typical(estimate)
        whole, *damaged = np.quantile(multiples, NOMINAL_COVERAGE, axis=1) + 1e-3
        extra = [float(max(reach / whole, LEAST_WIDENING) ** 2 - 1) for reach in damaged]
        return cls(errors.two_sided(), dict(zip(WIDENED_FOR, extra, strict=True)))

    def interval(self, estimate: Tensor, window: Tensor, highest: float) -> tuple[Tensor, Tensor]:
        lost = 1 - known_values(window)[1]
        _, temperature, humidity, *sizes = tf.unstack(lost[:, -1], axis=-1)
        shares = [tf.reduce_mean(lost[:, :-1, 0], axis=1), temperature, humidity]
        shares += [sum(sizes) / len(sizes)] if sizes else []
        extra = zip(WIDENED_FOR, shares, strict=False)
        widening = tf.sqrt(1 + sum(self.extra_variance[name] * share for name, share in extra))
        beyond = EXTRAPOLATION_ERROR * tf.nn.relu(estimate - highest)
        return self.errors.interval(estimate, (self.errors.typical(estimate) + beyond) * widening)


def _under_outages(trial: Trial) -> Floats:
    """Estimates and truth, [whole and then each outage, window], from one call to the model."""
    whole = trial.later.thinned(OUTAGE_WINDOWS)
    cases = Windows.joined([whole, *(with_outage(whole, name) for name in WIDENED_FOR)])
    both = np.stack([estimates(trial.estimator, cases), cases.targets])
    return both.reshape(2, -1, len(whole))
