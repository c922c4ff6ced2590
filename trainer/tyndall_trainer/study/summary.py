"""The study's results: every run beside persistence, and each cell's best setting."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import pandas as pd

from tyndall_trainer import results
from tyndall_trainer.learning.scores import correlation, rmse
from tyndall_trainer.study.grid import PUBLISHED
from tyndall_trainer.study.runs import Run
from tyndall_trainer.study.series import StudySeries

MEASURES = ["correlation", "rmse", "training_s", "cpu_s"]


@dataclass(frozen=True)
class Summary:
    """The findings for one pollutant."""

    station: str
    test_from: str
    pairs: int
    missing_shares: dict[str, float]
    persistence: dict[str, float]
    runs: pd.DataFrame
    # Each cell's setting with the least mean RMSE, and the paper's figures if it has that setting.
    best: pd.DataFrame

    @classmethod
    def of(cls, series: StudySeries, ranking: "pd.Series[float]", runs: Sequence[Run]) -> "Summary":
        table = pd.DataFrame(
            msgspec.structs.asdict(run.setting) | {name: getattr(run, name) for name in MEASURES}
            for run in runs
        ).astype(dict.fromkeys(MEASURES, float))
        setting = ["pollutant", "cell", "optimizer", "batch"]
        groups = table.groupby(setting, sort=False)
        means = groups[MEASURES].mean().assign(repeats=groups.size())
        means["paper"] = pd.Series([PUBLISHED.get(key) for key in means.index], means.index, object)
        best = means.reset_index().sort_values("rmse").drop_duplicates("cell").sort_index()
        windows, truth = series.test_pairs(runs[0].setting.window_hours)
        last = windows[:, -1, 0]
        return cls(
            series.station,
            f"{series.test_from:%Y-%m-%d}",
            len(truth),
            {str(station): share for station, share in ranking.items()},
            {"correlation": correlation(last, truth), "rmse": rmse(last, truth)},
            table,
            best,
        )


def save(summaries: Mapping[str, Summary], folder: Path) -> None:
    from tyndall_trainer.report.study import study_report

    metrics = {
        name: vars(each)
        | {"runs": each.runs.to_dict("records"), "best": each.best.to_dict("records")}
        for name, each in summaries.items()
    }
    files = {
        "report.html": study_report(summaries),
        "metrics.json": results.metrics_json(**metrics),
    }
    results.save(folder, files)
