"""`calibrate`: choose a model on the earlier hours, test it on the later ones, refit on all."""

from collections.abc import Callable
from dataclasses import replace

import pandas as pd

from tyndall_shared.channels import CLIMATE
from tyndall_shared.makes import PURPLEAIR
from tyndall_shared.runner import Model
from tyndall_tables.windows import Windows
from tyndall_trainer.calibration.assessment import Assessment, Score, predictions
from tyndall_trainer.calibration.baselines import (
    BASELINES,
    WITH_EQUATIONS,
    PaperNetworks,
    epa_correction,
    exported_predictions,
)
from tyndall_trainer.calibration.colocation import CORE, MIN_HOURS, Colocation
from tyndall_trainer.calibration.equations import equations
from tyndall_trainer.calibration.folds import dirtiest_weeks, later_weeks
from tyndall_trainer.calibration.intervals import ValidationErrors
from tyndall_trainer.calibration.models import Models
from tyndall_trainer.calibration.outages import OUTAGES, with_outage
from tyndall_trainer.calibration.results import CalibrationResult
from tyndall_trainer.calibration.selection import AUTO_CANDIDATES, Validation, choose
from tyndall_trainer.calibration.settings import ModelName, Settings
from tyndall_trainer.learning.curve import learning_curves
from tyndall_trainer.progress import track

MAX_VALIDATION_WINDOWS = 4000
MAX_OUTAGE_WINDOWS = 10_000
# A larger fleet is left out in this many groups, so that the time does not grow with its square.
MAX_LEFT_OUT_GROUPS = 4


def calibrate(
    colocation: Colocation,
    name: ModelName,
    settings: Settings,
    seed: int,
    networks: Callable[[], PaperNetworks] | None,
) -> CalibrationResult:
    """`networks` waits for the paper's networks. Without it, no baselines are fitted."""
    models, test_from_s = Models(colocation, settings, seed), colocation.test_from_s
    earlier, later = colocation.paired.before(test_from_s), colocation.paired.between(test_from_s)

    validations = _validate(models, AUTO_CANDIDATES if name == "auto" else [name], earlier)
    chosen = choose(validations) if name == "auto" else name
    errors = ValidationErrors.of(validations[chosen])

    baselines = BASELINES if networks else ()
    fitted = models.fit(dict.fromkeys([*baselines, chosen]), earlier, later.thinned(1024))
    tested = Model(models.file(chosen, fitted[chosen], earlier, errors))
    record = predictions(tested, colocation.tables)
    hours = record[record["time"] >= later.times[0]]
    # Models are scored on the hours that all of them can serve. Outages have a table of their own.
    compared = pd.DataFrame({chosen: hours.dropna(subset=list(CLIMATE))["pm25"]}, hours.index)
    left_out = _leave_units_out(models, chosen, colocation, errors)

    written_out = WITH_EQUATIONS if networks else ()
    final = models.fit(dict.fromkeys([*written_out, chosen]), colocation.paired)
    test = Validation(fitted[chosen], later.thinned(MAX_VALIDATION_WINDOWS))
    final_errors = ValidationErrors.of([*validations[chosen], test])
    content = models.file(
        chosen, final[chosen], colocation.paired, final_errors, _card_scores(hours)
    )

    curves = learning_curves({each: fitted[each] for each in fitted if each != "blend"})
    if networks:
        others = {each: fitted[each] for each in fitted if each != chosen}
        by_hour = exported_predictions(others, colocation).join(networks().predictions)
        rows = pd.MultiIndex.from_frame(hours[["unit", "time"]])
        compared = compared.join(by_hour.reindex(rows).set_axis(hours.index))
        curves |= networks().curves
    if colocation.setup.sensors.make == PURPLEAIR:
        compared["epa"] = epa_correction(hours["pm25_raw"], hours["humidity"])
    hours = hours.join(compared)
    return CalibrationResult(
        content=content,
        automatic=name == "auto",
        seed=seed,
        fitted_period=earlier.period,
        setup=colocation.setup,
        record=record,
        hours=hours,
        assessment=Assessment.of(hours, colocation.setup, tuple(compared.columns)),
        outages=_outage_costs(tested, later.thinned(MAX_OUTAGE_WINDOWS)),
        left_out=left_out,
        equations=equations(final.values()),
        curves=curves,
        repeats=networks().repeats if networks else [],
    )


def _validate(models: Models, names: list[str], windows: Windows) -> dict[str, list[Validation]]:
    forward = (later_weeks(windows, *shares) for shares in ((0.4, 0.6), (0.6, 0.8), (0.8,)))
    folds = [*forward, dirtiest_weeks(windows)]
    validations: dict[str, list[Validation]] = {name: [] for name in names}
    for fitted_rows, unseen_rows in track(folds, "Validating"):
        unseen = windows[unseen_rows].thinned(MAX_VALIDATION_WINDOWS)
        for name, estimator in models.fit(names, windows[fitted_rows]).items():
            validations[name].append(Validation(estimator, unseen))
    return validations


def _card_scores(hours: pd.DataFrame) -> dict[str, float | None]:
    scored = hours.dropna(subset=["reference", *CLIMATE])
    score, raw = Score.of_rows(scored, "pm25"), Score.of_rows(scored, "pm25_raw")
    return {"rmse": score.rmse, "r2": score.r2, "coverage": score.coverage, "raw_rmse": raw.rmse}


def _score(model: Model, windows: Windows) -> Score:
    result = model.calibrate(windows.values[..., : len(model.card.channels)], windows.starts_s)
    return Score.of(windows.targets, result.pm25, result.low, result.high)


def _outage_costs(model: Model, windows: Windows) -> dict[str, Score]:
    names = [name for name in OUTAGES if name != "no_sizes" or model.card.channels != CORE]
    return {name: _score(model, with_outage(windows, name)) for name in names}


def _leave_units_out(
    models: Models, name: str, colocation: Colocation, errors: ValidationErrors
) -> dict[str, Score]:
    """Score each unit's later hours with a model of other units' earlier hours.

    The units share a reference, so leaving out a unit but not its hours would leak the answers.
    """
    units, test_from_s, scores = colocation.units, colocation.test_from_s, {}
    count = min(len(units), MAX_LEFT_OUT_GROUPS) if len(units) > 1 else 0
    for group in track([list(units)[first::count] for first in range(count)], "Leaving out units"):
        others = Windows.joined(each for unit, each in units.items() if unit not in group)
        earlier = others.before(test_from_s).in_order()
        if len(set(earlier.starts_s)) < MIN_HOURS / 2:
            continue
        model = Model(models.file(name, models.fit([name], earlier)[name], earlier, errors))
        for unit in group:
            if later := units[unit].between(test_from_s):
                # The interval was validated on this unit too, so it is not scored.
                scores[unit] = replace(_score(model, later), coverage=None, width=None)
    return {unit: scores[unit] for unit in units if unit in scores}
