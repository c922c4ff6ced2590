"""`calibrate`: choose a model on the earlier hours, test it on the later ones, refit on all."""

from collections.abc import Mapping

import pandas as pd

from tyndall_shared.hours import WINDOW_HOURS
from tyndall_shared.runner import Model
from tyndall_trainer.calibration.assessment import Assessment, Score, answers
from tyndall_trainer.calibration.colocation import CORE, FEWEST_HOURS, Colocation
from tyndall_trainer.calibration.models import PAPER_MODELS, Models
from tyndall_trainer.calibration.outages import OUTAGES, with_outage
from tyndall_trainer.calibration.outcome import Calibration
from tyndall_trainer.calibration.settings import ModelName, Settings
from tyndall_trainer.calibration.validation import FOLDS, HANDICAPS, Trial, Uncertainty, choose
from tyndall_trainer.learning.curve import learning_curves
from tyndall_trainer.learning.estimator import Estimator
from tyndall_trainer.learning.export import export, run_graph
from tyndall_trainer.learning.windows import Windows, forward_folds
from tyndall_trainer.progress import track

COMPARED = (*PAPER_MODELS, "physical", "anchored")


def calibrate(
    colocation: Colocation, name: ModelName, settings: Settings, seed: int
) -> Calibration:
    models, test_from_s = Models(colocation, settings, seed), colocation.test_from_s
    earlier, later = colocation.paired.before(test_from_s), colocation.paired.between(test_from_s)

    trials = _validate(models, list(HANDICAPS) if name == "auto" else [name], earlier)
    chosen = choose(trials) if name == "auto" else name
    uncertainty = Uncertainty.fit(trials[chosen])

    fitted = models.fit(dict.fromkeys([*COMPARED, chosen]), earlier, watched=later.thinned(1024))
    tested = Model(models.file(chosen, fitted[chosen], earlier, uncertainty))
    hours = answers(tested, colocation.tables)
    hours = hours[hours["time"] >= later.times[0]]
    for rival in track(fitted, "Scoring the models"):
        if rival == chosen:
            hours[rival] = hours["pm25"]
        else:
            values = _rival_answers(fitted[rival], colocation)
            hours = hours.join(values.rename(rival), on=["unit", "time"])
    assessment = Assessment.of(hours, tuple(fitted))

    score, raw = assessment.overall["calibrated"], assessment.overall["raw"]
    content = models.file(
        chosen,
        models.fit([chosen], colocation.paired)[chosen],
        colocation.paired,
        Uncertainty.fit([*trials[chosen], Trial(fitted[chosen], later)]),
        {"rmse": score.rmse, "r2": score.r2, "coverage": score.coverage, "raw_rmse": raw.rmse},
    )
    return Calibration(
        content=content,
        automatic=name == "auto",
        seed=seed,
        fitted_period=earlier.period,
        hours=hours,
        assessment=assessment,
        outages=_outage_costs(tested, later),
        left_out=_leave_each_unit_out(models, chosen, colocation, uncertainty),
        curves=learning_curves({rival: fitted[rival] for rival in COMPARED}),
    )


def _validate(models: Models, names: list[str], windows: Windows) -> Mapping[str, list[Trial]]:
    folds = forward_folds(windows, FOLDS, WINDOW_HOURS)
    fits = [(models.fit(names, a), b) for a, b in track(folds, "Validating", len(FOLDS))]
    return {name: [Trial(fitted[name], block) for fitted, block in fits] for name in names}


def _rival_answers(estimator: Estimator, colocation: Colocation) -> "pd.Series[float]":
    """What a model says of each unit's test hours, once exported."""
    graph = export(estimator, colocation.paired.inputs)
    units = {unit: each.between(colocation.test_from_s) for unit, each in colocation.units.items()}
    return pd.concat(
        {
            unit: pd.Series(run_graph(graph, windows.inputs), windows.times, dtype=float)
            for unit, windows in units.items()
            if windows
        }
    )


def _score(model: Model, windows: Windows) -> Score:
    result = model.calibrate(windows.values[..., : len(model.card.channels)], windows.starts_s)
    return Score.of(windows.targets, result.pm25, result.low, result.high)


def _outage_costs(model: Model, windows: Windows) -> dict[str, Score]:
    names = [name for name in OUTAGES if name != "no_sizes" or model.card.channels != CORE]
    return {name: _score(model, with_outage(windows, name)) for name in names}


def _leave_each_unit_out(
    models: Models, name: str, colocation: Colocation, uncertainty: Uncertainty
) -> dict[str, Score]:
    """Score each unit's later hours with a model of the other units' earlier hours.

    The units share a reference, so leaving out a unit but not its hours would leak the answers.
    """
    units, test_from_s, scores = colocation.units, colocation.test_from_s, {}
    for unit in track(units if len(units) > 1 else (), "Leaving out each unit"):
        others = Windows.joined(each for key, each in units.items() if key != unit)
        earlier, later = others.before(test_from_s), units[unit].between(test_from_s)
        if later and len(earlier) >= FEWEST_HOURS / 2:
            content = models.file(name, models.fit([name], earlier)[name], earlier, uncertainty)
            result = _score(Model(content), later)
            scores[unit] = Score(result.hours, result.rmse, result.r2, result.bias)
    return scores
