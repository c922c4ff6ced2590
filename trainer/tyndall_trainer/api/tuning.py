"""Repeating the calibration paper's search for the HybridLSTM's settings."""

from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from tyndall_trainer import results
from tyndall_trainer.api.arguments import FilePath
from tyndall_trainer.api.calibration import Units, checked_units
from tyndall_trainer.api.checks import check_range, check_seed, public
from tyndall_trainer.calibration.colocation import Colocation

if TYPE_CHECKING:
    from tyndall_trainer.papers.tuning import Trial


@public
def tune(
    units: Units,
    folder: FilePath,
    *,
    trials: int = 100,
    epochs: int = 100,
    seed: int = 0,
    cluster: str | None = None,
    insist: bool = False,
) -> "list[Trial]":
    """Bring the folder's search up to `trials`, and write settings.json and search.html there.

    The trials are returned with the best first.
    """
    check_range("trials", trials, 1, 10_000)
    check_range("epochs", epochs, 1, 1000)
    check_seed(seed)
    colocation = Colocation.of(checked_units(units, insist))

    from tyndall_trainer.papers import tuning
    from tyndall_trainer.report.tuning import tuning_report

    ranked = tuning.search(colocation, Path(folder), trials, epochs, seed, cluster)
    settings = msgspec.json.format(msgspec.json.encode(ranked[0].settings)) + b"\n"
    report = tuning_report(ranked, colocation.setup.sensors.synthetic)
    results.save(Path(folder), {"settings.json": settings, "search.html": report})
    return ranked
