"""Calibration accuracy on a folder of hourly tables, beside peers fitted in the same run.

    python -m benchmarks.accuracy FOLDER [SERIES...]

Everything is fitted on the hours before the last 30 % of the complete ones, and scored on those.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression

from benchmarks.tabulation import geometric_mean, show
from tyndall_trainer import api
from tyndall_trainer.calibration.colocation import CORE, Colocation
from tyndall_trainer.calibration.models import Models
from tyndall_trainer.calibration.outages import OUTAGES, with_outage
from tyndall_trainer.learning.export import export, run_graph
from tyndall_trainer.learning.scores import coverage, rmse


def peers(table: pd.DataFrame, fitted: pd.Index, scored: pd.Index) -> dict[str, float]:
    hours = table.asfreq("h")
    plain = hours[list(CORE)].assign(hour=hours.index.hour)
    if "pm10" in hours:
        pm10, pm25 = hours["pm10"], hours["pm25"]
        plain = plain.assign(pm10=pm10, coarse=pm10 - pm25, ratio=pm10 / (pm25 + 1))
    history = {f"{name}_{lag}": hours[name].shift(lag) for name in CORE for lag in (1, 2, 3)}
    for span in (6, 24):
        rolling = {name: hours[name].rolling(span, min_periods=1) for name in CORE}
        history |= {f"{name}_mean{span}": each.mean() for name, each in rolling.items()}
        history |= {f"{how}{span}": rolling["pm25"].agg(how) for how in ("median", "min", "std")}
    boosting = LGBMRegressor(
        n_estimators=300, learning_rate=0.03, num_leaves=15, verbose=-1, n_jobs=1
    )
    models = {
        "MLR": (LinearRegression(), hours[list(CORE)]),
        "Forest": (RandomForestRegressor(200, max_depth=20, random_state=0), plain),
        "Boosting": (boosting, plain.assign(**history)),
    }
    truth = hours["reference"]
    return {
        name: rmse(
            model.fit(x.loc[fitted], truth[fitted]).predict(x.loc[scored]).clip(0), truth[scored]
        )
        for name, (model, x) in models.items()
    }


def score(path: Path) -> tuple[dict[str, float], dict[str, float]]:
    table = api.read(path)
    whole = Colocation.of({path.stem: table})
    earlier, later = whole.paired.before(whole.test_from_s), whole.paired.between(whole.test_from_s)
    row = {"Raw": rmse(later.values[:, -1, 0], later.targets)}
    row |= peers(table, earlier.times, later.times)
    for name, estimator in (
        Models(whole, api.Settings(), 0).fit(["hybridlstm", "physical"], earlier).items()
    ):
        row[name] = rmse(run_graph(export(estimator, later.inputs), later.inputs), later.targets)

    model = api.calibrate(table[table.index < later.times[0]]).model
    width, costs = len(model.card.channels), {}
    for name in (None, *OUTAGES):
        windows = with_outage(later, name) if name else later
        result = model.calibrate(windows.values[..., :width], windows.starts_s)
        error, held = (
            rmse(result.pm25, later.targets),
            coverage(result.low, result.high, later.targets),
        )
        if name is None:
            row |= {"Tyndall": error, "Coverage, %": 100 * held}
            print(f"{path.stem}: {model.card.name}, RMSE {error:.2f}", flush=True)
        elif name != "no_sizes" or width > len(CORE):
            costs |= {(name, "error"): error / row["Tyndall"], (name, "coverage"): 100 * held}
    return row, costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("series", nargs="*", help="file names without .csv; by default all")
    options = parser.parse_args()
    paths = [options.folder / f"{name}.csv" for name in options.series]
    scores = {path.stem: score(path) for path in paths or sorted(options.folder.glob("*.csv"))}

    table = pd.DataFrame({name: row for name, (row, _) in scores.items()}).T
    ratios = table.drop(columns="Coverage, %").div(table["MLR"], axis=0)
    table.loc["Geometric mean / MLR"], table.loc["Worst / MLR"] = (
        geometric_mean(ratios),
        ratios.max(),
    )
    show(table, "RMSE, µg/m³", digits=3)

    costs = pd.DataFrame([costs for _, costs in scores.values()])
    errors, held = (
        pd.DataFrame({name: costs[name, what] for name in OUTAGES if (name, what) in costs})
        for what in ("error", "coverage")
    )
    summary = {"RMSE ratio": geometric_mean(errors), "Worst": errors.max()}
    show(pd.DataFrame(summary | {"Median coverage, %": np.round(held.median())}), "Outage")


if __name__ == "__main__":
    main()
