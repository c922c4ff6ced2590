"""Forecast accuracy on hourly tables, beside baselines fitted in the same run.

    python -m benchmarks.forecast FILE... --test-from 2017-01-01T06:00Z
    python -m benchmarks.forecast WIDE.csv --site NAME --weather CSV --test-from 2016-03-01T00:00Z

A file has `time` and a column for each site. The site that is forecast is the first or `--site`,
and the others are its neighbours. Scores count pairs whose origin and target were measured.
"""

import argparse
import resource
import time
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from sklearn.linear_model import Ridge

from benchmarks.tabulation import geometric_mean, show
from tyndall_tables.scores import coverage, rmse
from tyndall_trainer import api
from tyndall_trainer.choices import Cell
from tyndall_trainer.forecasting.record import Record

HORIZONS = (1, 6, 24)
COVERAGE = "Coverage, %"
NODES = 1000


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, index_col="time", parse_dates=True).asfreq("h")


def lags(series: pd.Series) -> pd.DataFrame:
    filled = series.ffill().bfill()
    return pd.DataFrame({f"lag{lag}": filled.shift(lag).bfill() for lag in range(24)})


def boosting_features(
    series: pd.Series, inputs: dict[str, pd.DataFrame], ahead: int
) -> pd.DataFrame:
    times = series.index
    parts = [
        lags(series).assign(
            hour=times.hour,
            weekday=times.day_of_week,
            season=times.day_of_year,
            day=series.rolling(24, min_periods=1).mean(),
            week=series.rolling(168, min_periods=1).mean(),
        )
    ]
    if "neighbours" in inputs:
        for each in (inputs["neighbours"].sub(series, axis=0), inputs["neighbours"].diff()):
            parts += [each, each.mean(axis=1)]
    if "weather" in inputs:
        weather = inputs["weather"].reindex(times)
        if {"wind_speed", "wind_direction"} <= set(weather):
            angle, speed = np.radians(weather.pop("wind_direction")), weather["wind_speed"]
            weather = weather.assign(east=speed * np.sin(angle), north=speed * np.cos(angle))
        then = weather.shift(-ahead)
        means = [weather.rolling(hours, min_periods=1).mean().shift(-ahead) for hours in (6, ahead)]
        parts += [then, then - weather, *means]
    return pd.concat(parts, axis=1, ignore_index=True)


def train(series: pd.Series, inputs: dict[str, pd.DataFrame], cell: str) -> api.Model:
    began_s = time.perf_counter()
    forecaster = api.train_forecaster(series, cell, **inputs)
    print(
        f"{forecaster.model.card.name}, {len(forecaster.content) / 1e3:.0f} KB, "
        f"{time.perf_counter() - began_s:.0f} s, "
        f"peak so far {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GiB"
    )
    record = Record(series, **inputs)
    windows = record.windows()[-NODES:]
    more, began_s = record.inputs(windows), time.process_time()
    forecaster.model.forecast(windows.values, windows.starts_s, 35, **more)
    print(f"{len(windows)} forecasts take {time.process_time() - began_s:.2f} s", flush=True)
    return forecaster.model


def score(
    model: api.Model, series: pd.Series, inputs: dict[str, pd.DataFrame], test_from: pd.Timestamp
) -> dict[int, dict[str, float]]:
    """Tyndall's one model, and baselines that were fitted for just these inputs."""
    ours = api.forecast(model, series[test_from - pd.Timedelta(days=7) :], **inputs)
    linear = lags(series).join(pd.get_dummies(pd.Series(series.index.hour, series.index), "hour"))
    rows = {}
    for ahead in HORIZONS:
        change = (series.shift(-ahead) - series).dropna()
        past = change[change.index < test_from - pd.Timedelta(hours=ahead)]
        later = change[change.index >= test_from]
        boosting = LGBMRegressor(n_estimators=400, learning_rate=0.03, verbose=-1, n_jobs=1)
        rich = boosting_features(series, inputs, ahead)
        row = {"Persistence": rmse(0, later)}
        for name, peer, x in (("Ridge", Ridge(), linear), ("Boosting", boosting, rich)):
            row[name] = rmse(peer.fit(x.loc[past.index], past).predict(x.loc[later.index]), later)
        truth = series.shift(-ahead)[later.index]
        value, low, high = (ours[f"h{ahead}{end}"][later.index] for end in ("", "_low", "_high"))
        rows[ahead] = row | {
            "Tyndall": rmse(value, truth),
            COVERAGE: 100 * coverage(low, high, truth),
        }
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--test-from", type=pd.Timestamp, required=True)
    parser.add_argument("--site")
    parser.add_argument("--weather", type=Path)
    parser.add_argument("--cell", choices=list(Cell), default=Cell.GRU)
    options = parser.parse_args()
    tables: dict[str, dict[str, dict[str, float]]] = {}
    for path in options.files:
        sites = read(path)
        series = sites.pop(options.site or sites.columns[0])
        inputs = {"neighbours": sites} if sites.shape[1] else {}
        if options.weather:
            inputs["weather"] = read(options.weather)
        model = train(series[series.index < options.test_from], inputs, options.cell)
        for given in ({}, inputs) if inputs else ({},):
            rows = score(model, series, given, options.test_from)
            title = f"with {' and '.join(given)}" if given else "history alone"
            label = options.site or path.stem
            tables.setdefault(title, {}).update({f"{label}, {h} h": rows[h] for h in rows})
    for title, rows in tables.items():
        table = pd.DataFrame(rows).T
        ratios = table.drop(columns=COVERAGE).div(table["Boosting"], axis=0)
        table.loc["Geometric mean / boosting"] = geometric_mean(ratios)
        show(table, f"RMSE, µg/m³, {title}", digits=3)


if __name__ == "__main__":
    main()
