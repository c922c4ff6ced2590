"""`forecast train`: blend on the middle of a record, test on its end, refit on all of it."""

import gc
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tyndall_shared.arrays import Floats
from tyndall_shared.errors import TyndallError
from tyndall_shared.hours import FORECAST_HOURS
from tyndall_shared.runner import Model
from tyndall_tables.windows import Windows, forward_folds
from tyndall_trainer.choices import Cell
from tyndall_trainer.forecasting.candidates import BASELINES, NEEDS, Candidates, CandidateTrainer
from tyndall_trainer.forecasting.dataset import Dataset
from tyndall_trainer.forecasting.model_file import forecaster_file
from tyndall_trainer.forecasting.record import Record
from tyndall_trainer.forecasting.results import FORECASTER, TrainingResult
from tyndall_trainer.forecasting.scenarios import Scenario
from tyndall_trainer.forecasting.skill import assess
from tyndall_trainer.forecasting.stacking import Holdout, Holdouts, Stack
from tyndall_trainer.learning.export import export
from tyndall_trainer.learning.graph import run_graph

MIN_PAIRS = 20  # For each hour ahead, in each part of the record.
# Where the two validation blocks and the test begin, as shares of the record.
FOLD_STARTS = (0.5, 0.65, 0.8)
MAX_CURVE_WINDOWS = 2048


def train(record: Record, cell: Cell, level: float, seed: int) -> TrainingResult:
    dataset = Dataset.of(record)
    *validation, (earlier, test) = _folds(dataset)
    trainer = CandidateTrainer(cell, seed, [*(past for past, _ in validation), earlier, dataset])

    # Training is native code, and validating and exporting are mostly Python. So the fits run
    # ahead in a thread of their own, and the two share the cores.
    pool = ThreadPoolExecutor(max_workers=1)
    try:
        fits = [(pool.submit(trainer.fit, past), block) for past, block in validation]
        tested_fit = pool.submit(trainer.fit, earlier, test[:: len(test) // MAX_CURVE_WINDOWS + 1])
        final_fit = pool.submit(trainer.fit, dataset)

        holdouts = [_holdouts(fit.result(), block, seed) for fit, block in fits]
        tested = tested_fit.result()
        needs = [NEEDS[name] for name in tested.names]
        stack = Stack.fit(holdouts, needs)
        content = forecaster_file(record, earlier.windows, tested, stack, cell, {})
        baselines = _baselines(tested, test.windows)
        gc.collect()  # The converter's graphs are cycles, which would stay through the peak.
        skill, days = assess(Model(content), baselines, record, test.windows, level, seed)
        # The shipped model may learn from the test too, now that the scores are taken.
        stack = Stack.fit([*holdouts, _holdouts(tested, test, seed)], needs)
        final = final_fit.result()
    finally:
        pool.shutdown(cancel_futures=True)

    # The candidates that have any weight, in any scenario.
    totals = np.sum(list(stack.weights.values()), axis=(0, 1))
    used = [name for name, total in zip(final.names, totals, strict=True) if total > 0]
    name = used[-1] if used[-1] in BASELINES else str(cell)
    richest = final.scenarios[-1]
    scores: dict[str, float | None] = {
        "rmse": float(np.mean(skill.rmse[FORECASTER])),
        "persistence_rmse": float(np.mean(skill.rmse["persistence"])),
        "coverage": float(np.mean(skill.coverage)),
    }
    return TrainingResult(
        content=forecaster_file(record, dataset.windows, final, stack, name, scores),
        cell=cell,
        seed=seed,
        skill=skill,
        weights=dict(zip(final.names, stack.weights[richest].T.tolist(), strict=True)),
        unused_inputs=_unused_inputs(richest, used),
        provenance=record.provenance,
        example_days=days,
        curve=tested.curve,
    )


def _folds(dataset: Dataset) -> list[tuple[Dataset, Dataset]]:
    """For each validation block, and then for the test: the hours to fit on, and its own."""
    *blocks, (earlier, test) = forward_folds(dataset.windows, FOLD_STARTS, FORECAST_HOURS)
    # A block's last targets would reach into the test, which no choice may look at.
    folds = [(past, block.before(test.starts_s[0], FORECAST_HOURS)) for past, block in blocks]
    folds.append((earlier, test))
    parts = (part for fold in folds for part in fold)
    if min(np.isfinite(part.targets).sum(axis=0).min() for part in parts) < MIN_PAIRS:
        raise TyndallError("too many gaps: a forecaster needs whole days throughout the record")
    return [(dataset.during(past), dataset.during(block)) for past, block in folds]


def _holdouts(fitted: Candidates, unseen: Dataset, seed: int) -> Holdouts:
    return {each: Holdout.of(fitted, unseen, each, seed) for each in fitted.scenarios}


def _baselines(fitted: Candidates, windows: Windows) -> dict[str, Floats]:
    forecasts = run_graph(export(fitted.baselines, windows.inputs), windows.inputs)
    return dict(zip(BASELINES, np.moveaxis(forecasts, -1, 0), strict=True))


def _unused_inputs(given: Scenario, used: Sequence[str]) -> list[str]:
    # The weather's candidates build on the neighbours' correction, where there is one.
    weather_used = any(NEEDS[name].weather for name in used)
    neighbours_used = weather_used or any(NEEDS[name].neighbours for name in used)
    unused = ["neighbours"] if given.neighbours and not neighbours_used else []
    return [*unused, "weather"] if given.weather and not weather_used else unused
