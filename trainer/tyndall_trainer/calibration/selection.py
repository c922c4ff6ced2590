"""Choosing a model by its errors on weeks that it was not fitted on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tyndall_shared.arrays import Floats
from tyndall_tables.scores import rmse
from tyndall_tables.windows import Windows
from tyndall_trainer.learning.estimator import Estimator, estimates

# What a model's validation error is multiplied by. Each fold has less data than the final fit,
# which flatters simple models, and a straight line carries over to a new season worst of all.
PENALTIES = {"anchored": 1.0, "blend": 1.02, "physical": 1.07, "mlr": 1.2}
AUTO_CANDIDATES = list(PENALTIES)


@dataclass(frozen=True)
class Validation:
    """A fitted model, and hours that it has not seen."""

    estimator: Estimator
    unseen: Windows

    @cached_property
    def estimates(self) -> Floats:
        return estimates(self.estimator, self.unseen)


def choose(validations: Mapping[str, Sequence[Validation]]) -> str:
    """The model with the least error, by the geometric mean so that no season dominates."""

    def penalised_error(name: str) -> float:
        errors = [rmse(each.estimates, each.unseen.targets) + 1e-6 for each in validations[name]]
        return PENALTIES[name] * float(np.exp(np.mean(np.log(errors))))

    return min(validations, key=penalised_error)
