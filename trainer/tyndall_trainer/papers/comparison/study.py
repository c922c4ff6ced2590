"""Doing the runs that a folder does not hold yet."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from tyndall_shared.files import replacing
from tyndall_trainer.papers.cluster import run_jobs
from tyndall_trainer.papers.comparison.grid import Setting
from tyndall_trainer.papers.comparison.runs import Run, run, seconds_per_window
from tyndall_trainer.papers.comparison.series import StudySeries
from tyndall_trainer.progress import track


class Study:
    """Keeps each finished run in a file of its own, named for its data and its setting."""

    def __init__(self, series: Mapping[str, StudySeries], folder: Path) -> None:
        self._series = dict(series)
        self._folder = folder / "runs"
        self._fingerprints = {name: each.fingerprint for name, each in series.items()}

    def saved(self, setting: Setting) -> Run | None:
        try:
            return msgspec.json.decode(self._path(setting).read_bytes(), type=Run)
        except (OSError, msgspec.DecodeError):
            return None

    def estimate_s(self, pending: Sequence[Setting]) -> float:
        """How long these runs would train on this machine alone."""
        one_per_cell = {setting.cell: setting for setting in pending}
        window_s = {
            cell: seconds_per_window(self._series[setting.pollutant], setting)
            for cell, setting in one_per_cell.items()
        }
        return sum(
            window_s[each.cell] * each.epochs * self._series[each.pollutant].training_hours
            for each in pending
        )

    def run(self, pending: Sequence[Setting], cluster: str | None) -> None:
        done = run_jobs(run, self._series, pending, cluster)
        for setting, result in track(done, "Runs", len(pending)):
            with replacing(self._path(setting)) as scratch:
                scratch.write_bytes(msgspec.json.encode(result))

    def _path(self, setting: Setting) -> Path:
        parts = (*msgspec.structs.astuple(setting), self._fingerprints[setting.pollutant])
        return self._folder / f"{'-'.join(map(str, parts))}.json"
