"""Forecast accuracy on hourly tables, beside baselines fitted in the same run.

    python -m benchmarks.forecast FILE... --test-from 2017-01-01T06:00Z

Each file has `time` and one more column. Scores count pairs whose origin and target were measured.
"""

import argparse
import resource
import time
from pathlib import Path

import pandas as pd
from lightgbm import LGBMRegressor
from sklearn.linear_model import Ridge

from benchmarks.tabulation import geometric_mean, show
from tyndall_trainer import api
from tyndall_trainer.choices import Cell
from tyndall_trainer.learning.scores import coverage, rmse

HORIZONS = (1, 6, 24)


def score(path: Path, test_from: pd.Timestamp, cell: str) -> dict[str, dict[str, float]]:
    series = pd.read_csv(path, index_col="time", parse_dates=True).iloc[:, 0].asfreq("h")
    began_s = time.perf_counter()
    forecaster = api.train_forecaster(series[series.index < test_from], cell)
    print(
        f"{path.stem}: {forecaster.model.card.name}, {len(forecaster.content) / 1e3:.0f} KB, "
        f"{time.perf_counter() - began_s:.0f} s, "
        f"peak so far {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GiB",
        flush=True,
    )
    ours = api.forecast(forecaster.model, series)

    times, filled = series.index, series.ffill().bfill()
    lags = pd.DataFrame({f"lag{lag}": filled.shift(lag).bfill() for lag in range(24)})
    linear = lags.join(pd.get_dummies(pd.Series(times.hour, times), prefix="hour"))
    rich = lags.assign(
        hour=times.hour,
        weekday=times.day_of_week,
        season=times.day_of_year,
        day=series.rolling(24, min_periods=1).mean(),
        week=series.rolling(168, min_periods=1).mean(),
    )
    rows = {}
    for ahead in HORIZONS:
        truth = series.shift(-ahead)[series.notna()].dropna()
        past = truth[truth.index < test_from - pd.Timedelta(hours=ahead)]
        later = truth[truth.index >= test_from]
        boosting = LGBMRegressor(n_estimators=400, learning_rate=0.03, verbose=-1, n_jobs=1)
        row = {"Persistence": rmse(series[later.index], later)}
        for name, model, x in (("Ridge", Ridge(), linear), ("Boosting", boosting, rich)):
            row[name] = rmse(model.fit(x.loc[past.index], past).predict(x.loc[later.index]), later)
        value, low, high = (ours[f"h{ahead}{end}"][later.index] for end in ("", "_low", "_high"))
        row |= {"Tyndall": rmse(value, later), "Coverage, %": 100 * coverage(low, high, later)}
        rows[f"{path.stem}, {ahead} h"] = row
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--test-from", type=pd.Timestamp, required=True)
    parser.add_argument("--cell", choices=list(Cell), default=Cell.GRU)
    options = parser.parse_args()
    rows = {}
    for path in options.files:
        rows |= score(path, options.test_from, options.cell)
    table = pd.DataFrame(rows).T
    ratios = table.drop(columns="Coverage, %").div(table["Boosting"], axis=0)
    table.loc["Geometric mean / boosting"] = geometric_mean(ratios)
    show(table, "RMSE, µg/m³", digits=3)


if __name__ == "__main__":
    main()
