"""Rebuild the built-in model from co-locations of Sensirion sensors.

    python scripts/build_builtin.py FILE... [--out FILE]

Each file is one unit's hourly table with `pm1` and a `reference`. Its name up to the first hyphen
is its site, as in turin-1885.csv. Use only data whose licence lets a model be made from it.
"""

import argparse
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from tyndall_shared.makes import SENSIRION
from tyndall_shared.model_card import BUILTIN_MODEL
from tyndall_shared.runner import Model
from tyndall_tables.scores import coverage, rmse
from tyndall_tables.windows import Windows
from tyndall_trainer import api
from tyndall_trainer.calibration.colocation import CORE, Colocation
from tyndall_trainer.calibration.equations import equations
from tyndall_trainer.calibration.intervals import ValidationErrors
from tyndall_trainer.calibration.model_file import calibration_file
from tyndall_trainer.calibration.physical import Physical, growth_factor
from tyndall_trainer.calibration.physical_fit import PRIORS, Prior, Recipe, fit_physical
from tyndall_trainer.calibration.selection import Validation

CHANNELS = (*CORE, "pm1")
TEXTBOOK_KAPPA = 0.3
WINDOWS_PER_SITE = 1500
# Between sites, as a relative standard deviation. Two or three sites cannot measure it.
GAIN_ERROR = 0.2

# The textbook formula with a gain, and two terms for the fog that PM1 gives away. Offsets, lags
# and temperature terms belong to one monitor or one season, and are left at zero.
FITTED = {name: PRIORS[name] for name in ("log_gain", "fog", "damping", "threshold")}
RECIPE = Recipe(
    dict.fromkeys(PRIORS, Prior(0))
    | FITTED
    | {"kappa": Prior(TEXTBOOK_KAPPA, 0.1, 0, 1), "fine_exemption": Prior(1)},
    weights=lambda windows: np.ones(len(windows), np.float32),
    validates_kappa=False,
)

Sites = Mapping[str, Mapping[str, Windows]]


def read_sites(paths: Sequence[Path]) -> Sites:
    sites: dict[str, dict[str, Windows]] = defaultdict(dict)
    for path in paths:
        table = api.read(path).drop(columns="pm10", errors="ignore")
        colocation = Colocation.of({path.stem: table})
        if colocation.channels != CHANNELS:
            raise api.TyndallError(f"{path} has no pm1")
        sites[path.stem.partition("-")[0]][path.stem] = colocation.paired
    return sites


def pooled(sites: Sites) -> Windows:
    """As many hours from each site as from any other."""
    return Windows.joined(
        windows.thinned(WINDOWS_PER_SITE // len(units))
        for units in sites.values()
        for windows in units.values()
    )


def build(sites: Sites, synthetic: bool = False) -> tuple[Physical, bytes]:
    windows = pooled(sites)
    model = fit_physical(windows, CHANNELS, RECIPE)
    # Five coefficients cannot learn thousands of hours by heart, so these errors are fair to the
    # sites that were seen. GAIN_ERROR stands for the others.
    errors = ValidationErrors.of([Validation(model, windows)])
    card = {"name": "builtin", "basis": "generic", "make": SENSIRION, "synthetic": synthetic}
    return model, calibration_file(model, windows, CHANNELS, errors, GAIN_ERROR, **card)


def print_scores(model: Model, fitted_on: str, units: Mapping[str, Windows]) -> None:
    for unit, windows in units.items():
        newest = dict(zip(CHANNELS, windows.values[:, -1].T, strict=True))
        textbook = newest["pm25"] / growth_factor(newest["humidity"], TEXTBOOK_KAPPA).numpy()
        result = model.calibrate(windows.values, windows.starts_s)
        errors = (rmse(each, windows.targets) for each in (newest["pm25"], textbook, result.pm25))
        held = coverage(result.low, result.high, windows.targets)
        cells = [unit, fitted_on, *(f"{each:.2f}" for each in errors), f"{100 * held:.0f}"]
        print(f"| {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, default=BUILTIN_MODEL)
    options = parser.parse_args()
    sites = read_sites(options.files)
    synthetic = any(api.Provenance.of(api.read(path)).synthetic for path in options.files)
    model, content = build(sites, synthetic)
    options.out.write_bytes(content)

    coefficients = equations([model])["physical"].coefficients
    coefficients["threshold"] = model.coefficients["threshold"]
    print(", ".join(f"{name} = {value:.3g}" for name, value in coefficients.items() if value))
    print("\n| RMSE, µg/m³ | Fitted on | Raw | Textbook | Built-in | Coverage, % |")
    print("|---|---|--:|--:|--:|--:|")
    for site, units in sites.items():
        print_scores(Model(content), "All sites", units)
        if others := {name: each for name, each in sites.items() if name != site}:
            print_scores(Model(build(others)[1]), "The others", units)


if __name__ == "__main__":
    try:
        main()
    except api.TyndallError as error:
        raise SystemExit(str(error)) from error
