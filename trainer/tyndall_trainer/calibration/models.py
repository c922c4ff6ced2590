"""Every calibration model by name."""

from collections.abc import Collection
from dataclasses import replace
from functools import cache

from tyndall_tables.windows import Windows
from tyndall_trainer.calibration import distant
from tyndall_trainer.calibration.anchored import STRENGTH, AnchoredTrainer
from tyndall_trainer.calibration.colocation import CORE, Colocation
from tyndall_trainer.calibration.intervals import ValidationErrors
from tyndall_trainer.calibration.model_file import calibration_file
from tyndall_trainer.calibration.paper import Mlr, PaperTrainer
from tyndall_trainer.calibration.physical_fit import Recipe, fit_physical
from tyndall_trainer.calibration.settings import Settings
from tyndall_trainer.learning.estimator import Estimator

PAPER_NETWORKS = ("dnn", "hybridlstm")
PAPER_MODELS = ("mlr", *PAPER_NETWORKS)


class Models:
    """Fits and exports the models of one co-location, compiling each network once."""

    def __init__(self, colocation: Colocation, settings: Settings, seed: int) -> None:
        self._colocation, self._seed = colocation, seed
        self._anchored = AnchoredTrainer()
        steps = settings.epochs * len(colocation.paired) / settings.batch
        self.paper = cache(
            lambda name: PaperTrainer(settings, recurrent=name == "hybridlstm", planned_steps=steps)
        )
        self._distance_km, self._sensors = colocation.setup.distance_km, colocation.setup.sensors
        self._recipe = distant.recipe(self._sensors.make) if self._distance_km else Recipe()

    def fit(
        self, names: Collection[str], windows: Windows, later: Windows | None = None
    ) -> dict[str, Estimator]:
        """`later` windows only draw a learning curve."""
        fitted: dict[str, Estimator] = {}
        if set(names) - set(PAPER_MODELS):
            physical = fit_physical(windows, self._colocation.channels, self._recipe)
            fitted["physical"] = physical
            if "anchored" in names or "blend" in names:
                anchored = self._anchored.fit(physical, windows, self._seed, later)
                fitted |= {"anchored": anchored, "blend": replace(anchored, strength=STRENGTH / 2)}
        if "mlr" in names:
            fitted["mlr"] = Mlr.fit(windows)
        for name in PAPER_NETWORKS:
            if name in names:
                fitted[name] = self.paper(name).fit(windows, self._seed)
        return {name: fitted[name] for name in names}

    def file(
        self,
        name: str,
        estimator: Estimator,
        windows: Windows,
        errors: ValidationErrors,
        scores: dict[str, float | None] | None = None,
    ) -> bytes:
        """`windows` are what the model was fitted on."""
        return calibration_file(
            estimator,
            windows,
            CORE if name in PAPER_MODELS else self._colocation.channels,
            errors,
            distant.gain_error(self._distance_km) if self._distance_km else 0.0,
            name=name,
            scores=scores or {},
            synthetic=self._sensors.synthetic,
            basis="distant" if self._distance_km else "colocation",
            make=self._sensors.make,
            serial_numbers=self._sensors.serial_numbers,
        )
