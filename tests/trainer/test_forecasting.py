import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tyndall_trainer import api
from tyndall_trainer.choices import Cell
from tyndall_trainer.forecasting.history import examples
from tyndall_trainer.forecasting.network import RecurrentTrainer
from tyndall_trainer.learning.estimator import estimates
from tyndall_trainer.learning.export import export, run_graph


def working_weeks(days):
    """Synthetic: rush hours on weekdays only, which a network can learn and the ridge cannot."""
    rng = np.random.default_rng(0)
    times = pd.date_range("2025-01-06", periods=days * 24, freq="h", tz="UTC")
    traffic = (times.day_of_week < 5) * np.exp(-((times.hour - 8) ** 2) / 8)
    values = pd.Series(15 + 30 * traffic + rng.normal(0, 2, len(times)), times, name="pm25")
    return values.mask(rng.random(len(times)) < 0.1)


SERIES = working_weeks(140)
RECORD = SERIES.iloc[: 112 * 24]


@pytest.fixture(scope="module")
def forecaster():
    return api.train_forecaster(RECORD)


def test_a_network_ships_where_it_helps(forecaster):
    assert forecaster.model.card.name in ("gru", "blend")
    errors = {name: np.mean(each) for name, each in forecaster.skill.rmse.items()}
    assert errors["gru"] < errors["ridge"] < errors["persistence"]


def test_a_simpler_model_ships_where_it_does_not():
    rng, times = np.random.default_rng(1), SERIES.index[: 25 * 24]
    wandering = pd.Series(200 + rng.normal(0, 3, len(times)).cumsum(), times, name="pm10")
    trained = api.train_forecaster(wandering, "elman")
    assert trained.model.card.name in ("persistence", "ridge")
    assert "validated better than the elman network" in trained.choice
    assert trained.model.card.channels == ("pm10",)


def test_intervals_and_chances_hold_on_later_weeks(forecaster):
    forecast = api.forecast(forecaster.model, SERIES, level=30).loc[RECORD.index[-1] :]
    for ahead in (1, 24):
        hours = forecast.join(SERIES.shift(-ahead)).dropna()
        assert (
            0.85
            < hours.pm25.between(hours[f"h{ahead}_low"], hours[f"h{ahead}_high"]).mean()
            < 0.995
        )
        chance, happened = hours[f"h{ahead}_chance"], hours.pm25 > 30
        assert chance[happened].mean() > 0.7
        assert chance[~happened].mean() < 0.05


def test_a_forecast_takes_nothing_from_the_future(forecaster):
    whole, early = (api.forecast(forecaster.model, each) for each in (SERIES, SERIES.iloc[:300]))
    pd.testing.assert_frame_equal(early, whole.loc[early.index], atol=0.011)
    assert whole.index.equals(SERIES.dropna().index)
    assert list(whole.columns[:24]) == [f"h{ahead}" for ahead in range(1, 25)]
    assert "short_window" in whole["flags"].iloc[0]


def test_the_score_of_persistence_counts_measured_pairs(forecaster):
    change = (RECORD.shift(-6) - RECORD).loc[forecaster.skill.period[0] :].dropna()
    assert forecaster.skill.pairs[5] == len(change)
    assert forecaster.skill.rmse["persistence"][5] == pytest.approx((change**2).mean() ** 0.5)


@pytest.fixture(scope="module")
def bare_session(forecaster):
    return onnxruntime.InferenceSession(forecaster.content)


@given(arrays(np.float32, (2, 168, 1)), arrays(np.float32, 2), st.floats(0, 1000))
def test_the_file_alone_gives_an_ordered_finite_answer_to_anything(
    bare_session, window, time, level
):
    inputs = {"window": window, "time": time, "level": np.float32([level, level])}
    [estimate] = bare_session.run(None, inputs)
    value, low, high, chance = np.moveaxis(estimate, -1, 0)
    assert np.isfinite(estimate).all()
    assert ((low >= 0) & (low <= value) & (value < high) & (chance >= 0) & (chance <= 1)).all()


def test_the_saved_files(forecaster, tmp_path):
    forecaster.save(tmp_path)
    metrics = json.loads((tmp_path / "metrics.json").read_text(), parse_constant=pytest.fail)
    assert metrics["model_id"] == api.Model.load(tmp_path / "forecast.onnx").id
    assert len(metrics["rmse"]["persistence"]) == len(metrics["coverage"]) == 24
    assert "from repeating the last hour" in (tmp_path / "report.html").read_text()


def test_the_lstm_exports_too():
    windows = examples(RECORD.iloc[:500])
    network = RecurrentTrainer(Cell.LSTM, 0, windows).fit(windows)
    exported = run_graph(export(network, windows.inputs), windows.inputs)
    np.testing.assert_allclose(exported, estimates(network, windows), atol=0.01)


@pytest.mark.parametrize(
    ("series", "cause"),
    [(RECORD.iloc[:400], "needs three weeks"), (SERIES.iloc[::2], "too many gaps")],
)
def test_a_record_that_cannot_support_a_forecast(series, cause):
    with pytest.raises(api.TyndallError, match=cause):
        api.train_forecaster(series)
