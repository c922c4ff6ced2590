"""The models that a calibration is compared with, in its report."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from tyndall_tables.windows import Windows
from tyndall_trainer.calibration.colocation import Colocation
from tyndall_trainer.calibration.models import PAPER_NETWORKS, Models
from tyndall_trainer.calibration.settings import Settings
from tyndall_trainer.learning.backend import Tensor, tf
from tyndall_trainer.learning.curve import LearningCurve, learning_curves
from tyndall_trainer.learning.estimator import Estimator
from tyndall_trainer.learning.export import export
from tyndall_trainer.learning.graph import run_graph

WITH_EQUATIONS = ("mlr", "physical")
BASELINES = (*WITH_EQUATIONS, "anchored")  # The paper's networks join these.
# The paper's networks take time in proportion to the record, so for a comparison they see at most
# this many hours, spread evenly over it. The paper trained on 1,848.
MAX_NETWORK_WINDOWS = 2000


@dataclass(frozen=True)
class PaperNetworks:
    predictions: pd.DataFrame
    curves: dict[str, LearningCurve]
    repeats: list[LearningCurve]


def paper_networks(
    colocation: Colocation, shipped: str, settings: Settings, seed: int, repeats: int
) -> PaperNetworks:
    """Train and test those of the paper's networks that are not the model `shipped`."""
    models = Models(colocation, settings, seed)
    earlier = colocation.paired.before(colocation.test_from_s).thinned(MAX_NETWORK_WINDOWS)
    fitted = models.fit([name for name in PAPER_NETWORKS if name != shipped], earlier)
    runs = [models.paper("hybridlstm").validate(earlier, seed + n).curve for n in range(repeats)]
    return PaperNetworks(exported_predictions(fitted, colocation), learning_curves(fitted), runs)


def exported_predictions(
    estimators: Mapping[str, Estimator], colocation: Colocation
) -> pd.DataFrame:
    """What each model says of each unit's test hours, from one export of them all."""

    def side_by_side(window: Tensor, time: Tensor) -> Tensor:
        return tf.stack([estimator(window, time) for estimator in estimators.values()], axis=1)

    graph = export(side_by_side, colocation.paired.thinned(256).inputs)

    def predictions(windows: Windows) -> pd.DataFrame:
        values = run_graph(graph, windows.inputs).astype(float)
        return pd.DataFrame(values, windows.times, columns=list(estimators))

    units = {unit: each.between(colocation.test_from_s) for unit, each in colocation.units.items()}
    return pd.concat({unit: predictions(windows) for unit, windows in units.items() if windows})


def epa_correction(raw: "pd.Series[float]", humidity: "pd.Series[float]") -> "pd.Series[float]":
    """For a PurpleAir's cf_1 channels (Barkjohn et al., AMT 14, 4617, 2021) [µg/m³]."""
    return (0.524 * raw - 0.0862 * humidity + 5.75).clip(lower=0)
