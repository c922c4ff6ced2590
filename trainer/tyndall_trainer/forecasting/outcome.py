"""What `forecast train` returns."""

from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path

import pandas as pd

from tyndall_shared.runner import Model
from tyndall_trainer import results
from tyndall_trainer.learning.curve import LearningCurve


@dataclass(frozen=True)
class Skill:
    """Scores on the last 20 % of the record. Each list has a figure for each hour ahead."""

    period: tuple[str, str]
    pairs: list[int]
    rmse: dict[str, list[float]]  # By model [µg/m³].
    coverage: list[float]
    width: list[float]
    level: float
    # Forecasts grouped by their chance of exceeding `level`: mean chance, share that did, count.
    reliability: list[tuple[float, float, int]]


@dataclass(frozen=True)
class Forecaster:
    """The model refitted on every hour, and the skill of its twin that saw only earlier ones."""

    content: bytes = field(repr=False)
    choice: str
    seed: int
    skill: Skill = field(repr=False)
    # Tables by hour, with `observed` and, after the forecast's origin, `value`, `low` and `high`.
    example_days: dict[str, pd.DataFrame] = field(repr=False)
    curves: dict[str, LearningCurve] = field(repr=False)

    @cached_property
    def model(self) -> Model:
        return Model(self.content)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write forecast.onnx, report.html and metrics.json."""
        from tyndall_trainer.report.forecast import forecast_report

        metrics = results.metrics_json(
            model_id=self.model.id, model=self.model.card, seed=self.seed, **vars(self.skill)
        )
        report = forecast_report(self)
        results.save(
            Path(folder),
            {"forecast.onnx": self.content, "report.html": report, "metrics.json": metrics},
        )
