"""The study's results: every run beside persistence, and each cell's best setting."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import pandas as pd

from tyndall_tables.scores import correlation, rmse
from tyndall_trainer.papers.comparison.grid import PUBLISHED
from tyndall_trainer.papers.comparison.runs import Run
from tyndall_trainer.papers.comparison.series import StudySeries

MEASURES = ["correlation", "rmse", "training_s", "cpu_s"]
COMBINATION = ["pollutant", "cell", "optimizer", "batch"]  # What the repeats of a run share.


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
    imputed: pd.DataFrame  # Some days of the training years: `value` and `observed`.
    # Some later days: the same, and a column for the first run of each cell's best setting.
    modelled: pd.DataFrame

    @classmethod
    def of(cls, series: StudySeries, runs: Sequence[Run]) -> "Summary":
        table = pd.DataFrame(
            msgspec.structs.asdict(run.setting) | {name: getattr(run, name) for name in MEASURES}
            for run in runs
        ).astype(dict.fromkeys(MEASURES, float))
        groups = table.groupby(COMBINATION, sort=False)
        means = groups[MEASURES].mean().assign(repeats=groups.size())
        means["paper"] = pd.Series([PUBLISHED.get(key) for key in means.index], means.index, object)
        best = means.reset_index().sort_values("rmse").drop_duplicates("cell").sort_index()
        modelled = series.excerpt(series.modelled_rows)
        winners = set(best[COMBINATION].itertuples(index=False, name=None))
        for run in runs:
            won = tuple(getattr(run.setting, name) for name in COMBINATION) in winners
            if won and run.excerpt and run.setting.cell not in modelled:
                modelled[str(run.setting.cell)] = run.excerpt
        windows, truth = series.test_pairs(runs[0].setting.window_hours)
        last_hour = windows[:, -1, 0]
        return cls(
            station=series.station,
            test_from=f"{series.test_from:%Y-%m-%d}",
            pairs=len(truth),
            missing_shares={str(name): share for name, share in series.missing_shares.items()},
            persistence={
                "correlation": correlation(last_hour, truth),
                "rmse": rmse(last_hour, truth),
            },
            runs=table,
            best=best,
            imputed=series.excerpt(series.imputed_rows),
            modelled=modelled,
        )

    def metrics(self) -> dict[str, object]:
        """As metrics.json holds them."""
        tables = {"runs": self.runs.to_dict("records"), "best": self.best.to_dict("records")}
        figures = ("station", "test_from", "pairs", "missing_shares", "persistence")
        return {name: getattr(self, name) for name in figures} | tables
