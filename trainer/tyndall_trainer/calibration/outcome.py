"""What `calibrate` and `evaluate` return."""

from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path

import pandas as pd

from tyndall_shared.runner import Model
from tyndall_trainer import results
from tyndall_trainer.calibration.assessment import Assessment, Score
from tyndall_trainer.learning.curve import LearningCurve


@dataclass(frozen=True)
class Calibration:
    """The model refitted on every hour, and the scores of its twin that saw only the first 70 %."""

    content: bytes = field(repr=False)
    automatic: bool
    seed: int
    fitted_period: tuple[str, str]
    hours: pd.DataFrame = field(repr=False)
    assessment: Assessment = field(repr=False)
    outages: dict[str, Score] = field(repr=False)
    left_out: dict[str, Score] = field(repr=False)
    curves: dict[str, LearningCurve] = field(repr=False)

    @cached_property
    def model(self) -> Model:
        return Model(self.content)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write model.onnx, report.html and metrics.json."""
        from tyndall_trainer.report.calibration import calibration_report

        metrics = results.metrics_json(
            model_id=self.model.id,
            model=self.model.card,
            seed=self.seed,
            fitted_period=self.fitted_period,
            **vars(self.assessment),
            outages=self.outages,
            left_out=self.left_out,
        )
        report = calibration_report(self)
        results.save(
            Path(folder),
            {"model.onnx": self.content, "report.html": report, "metrics.json": metrics},
        )


@dataclass(frozen=True)
class Evaluation:
    """An existing model's scores on a co-location."""

    model: Model
    hours: pd.DataFrame = field(repr=False)
    assessment: Assessment = field(repr=False)
    # Hours inside the model's training period: left out, unless there were too few others.
    training_hours: int
    held_out: bool
    synthetic: bool

    def save(self, folder: str | PathLike[str]) -> None:
        """Write evaluation.html and evaluation.json, which leave a calibration's files alone."""
        from tyndall_trainer.report.calibration import evaluation_report

        metrics = results.metrics_json(
            model_id=self.model.id,
            model=self.model.card,
            held_out=self.held_out,
            **vars(self.assessment),
        )
        files = {"evaluation.html": evaluation_report(self), "evaluation.json": metrics}
        results.save(Path(folder), files)
