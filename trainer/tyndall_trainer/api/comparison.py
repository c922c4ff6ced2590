"""Repeating the forecasting paper's comparison of Elman, GRU and LSTM networks."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from tyndall_shared.errors import TyndallError
from tyndall_trainer import results
from tyndall_trainer.api.arguments import FilePath, log
from tyndall_trainer.choices import Cell, Optimizer
from tyndall_trainer.papers.comparison.series import missing_shares, prepare
from tyndall_trainer.provenance import Provenance

if TYPE_CHECKING:
    from tyndall_trainer.papers.comparison.summary import Summary


def compare_cells(
    stations: Mapping[str, pd.DataFrame],
    folder: FilePath,
    *,
    station: str | None = None,
    cells: Sequence[Cell] = (),
    optimizers: Sequence[Optimizer] = (),
    batches: Sequence[int] = (),
    paper_best: bool = False,
    repeats: int = 10,
    epochs: int = 12,
    window_hours: int = 12,
    estimate_only: bool = False,
    cluster: str | None = None,
    seed: int = 0,
) -> "dict[str, Summary]":
    """Do the runs that `folder` does not hold yet, and write report.html and metrics.json there.

    `stations` has a wide table for `pm25`, `pm10` or both. An empty `cells`, `optimizers` or
    `batches` stands for all of the paper's.
    """
    rankings = {name: missing_shares(table) for name, table in stations.items()}
    for name, ranking in rankings.items():
        shares = ", ".join(f"{each} {share:.2%}" for each, share in ranking.head(5).items())
        log.info(f"{name}, least missing: {shares}")
    series = {name: prepare(table, station, seed) for name, table in stations.items()}

    from tyndall_trainer.papers.comparison import grid, summary

    settings = grid.settings(
        list(series),
        cells or list(Cell),
        optimizers or list(Optimizer),
        batches or grid.BATCHES,
        paper_best=paper_best,
        repeats=repeats,
        epochs=epochs,
        window_hours=window_hours,
        seed=seed,
    )
    if not settings:
        raise TyndallError("none of the paper's best settings fits these options")
    study = grid.Study(series, Path(folder))
    pending = [setting for setting in settings if not study.saved(setting)]
    duration = timedelta(seconds=round(study.estimate_s(pending)))
    log.info(
        f"{len(pending)} of {len(settings)} runs to do: about {duration} on this computer alone."
    )
    if estimate_only:
        return {}
    study.run(pending, cluster)

    runs = [run for setting in settings if (run := study.saved(setting))]
    summaries = {
        name: summary.Summary.of(series[name], rankings[name], own)
        for name in series
        if (own := [run for run in runs if run.setting.pollutant == name])
    }
    _save(summaries, Provenance.merged(map(Provenance.of, stations.values())), Path(folder))
    return summaries


def _save(summaries: Mapping[str, "Summary"], provenance: Provenance, folder: Path) -> None:
    from tyndall_trainer.report.comparison import comparison_report

    metrics = results.metrics_json(**{name: each.metrics() for name, each in summaries.items()})
    report = comparison_report(summaries, provenance)
    results.save(folder, {"report.html": report, "metrics.json": metrics})
