import random
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tyndall_shared.errors import TyndallError
from tyndall_tables import scores
from tyndall_tables.windows import cut_windows, forward_folds
from tyndall_trainer.choices import Cell
from tyndall_trainer.learning.backend import describe_device, keras, tf
from tyndall_trainer.learning.export import export
from tyndall_trainer.learning.features import fill_gaps, harmonics, known_values, recurrent_layer
from tyndall_trainer.learning.fitting import Fitter, shuffled_epoch, squared_error
from tyndall_trainer.learning.graph import run_graph


def counting(hours, start="2025-01-01 00:30"):
    values = np.arange(hours, dtype=float)
    times = pd.date_range(start, periods=hours, freq="h", tz="UTC")
    return pd.DataFrame({"pm25": values, "reference": -values}, times)


def test_a_missing_hour_costs_one_window_and_leaves_a_gap_in_the_others():
    table = counting(50)
    windows = cut_windows(table.drop(table.index[30]), ["pm25", "humidity"], 24)
    assert len(windows) == 49
    np.testing.assert_array_equal(windows.values[31, -4:, 0], [29, np.nan, 31, 32])
    assert windows.targets[31] == -32
    assert np.isnan(windows.values[0, :-1]).all()
    assert np.isnan(windows.values[..., 1]).all()


def test_folds_train_on_the_past_with_a_gap_and_do_not_overlap():
    windows = cut_windows(counting(200), ["pm25"], 24)
    folds = list(forward_folds(windows, (0.5, 0.75), 24))
    spans = [(a.values[-1, -1, 0], b.values[0, -1, 0], b.values[-1, -1, 0]) for a, b in folds]
    assert spans == [(75, 100, 149), (125, 150, 199)]


@given(arrays(np.float32, (24, 2), elements=st.sampled_from([np.nan, np.nan, np.inf, 0, 1, 2, 9])))
def test_gaps_take_the_last_value_else_the_first_else_the_typical(window):
    filled = fill_gaps(*known_values(tf.constant(window[None])), np.float32([7, 8]))
    table = pd.DataFrame(window).replace(np.inf, np.nan)
    np.testing.assert_array_equal(filled[0], table.ffill().bfill().fillna({0: 7, 1: 8}))


def test_the_hour_of_day_survives_float32():
    six_o_clock = pd.Timestamp("2060-06-01 06:00Z").timestamp() / 3600
    np.testing.assert_allclose(harmonics(tf.constant([six_o_clock]), 24, 1), [[1, 0]], atol=1e-5)


def test_scores_match_a_worked_case():
    truth, estimate = [5, 10, 15, 20, 30], [7, 12, 19, 24, 37]
    assert scores.rmse(estimate, truth) == pytest.approx(17.8**0.5)
    assert scores.bias(estimate, truth) == pytest.approx(3.8)
    assert scores.r_squared(estimate, truth) == pytest.approx(0.75946, abs=1e-5)
    assert scores.coverage([5, 11, 0], [6, 12, 9], [5, 10, 9]) == pytest.approx(2 / 3)
    assert np.isnan(scores.r_squared([1, 2], [3, 3]))


def test_compiled_steps_equal_those_of_keras_even_with_a_short_last_batch():
    def build():
        return keras.Sequential(
            [keras.Input((3,)), keras.layers.Dense(4, "tanh"), keras.layers.Dense(1)]
        )

    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(107, 3)).astype(np.float32), rng.normal(size=107).astype(np.float32)
    fitter = Fitter(build, squared_error, keras.optimizers.Adam())
    batches = shuffled_epoch(107, 2, rng)
    fitter.train((x, y), batches, 0.1)  # A restart must forget this, momentum included.
    fitter.restart(seed=1)
    plain = fitter.snapshot()
    fitter.train((x, y), batches, 0.01)

    plain.compile(keras.optimizers.Adam(0.01), "mse")
    order = batches[batches >= 0]
    plain.fit(x[order], y[order], batch_size=2, shuffle=False, verbose=0)
    np.testing.assert_allclose(fitter.predict([x]), plain(x), atol=1e-4)


def test_a_seed_gives_the_same_weights_while_another_thread_draws_random_numbers():
    def build():
        random.random()  # As another thread might, at any moment.
        layers = [recurrent_layer(Cell.GRU, 3), keras.layers.Dense(1)]
        return keras.Sequential([keras.Input((4, 2)), *layers])

    def first_weights(seed):
        fitter = Fitter(build, squared_error, keras.optimizers.Adam())
        with patch("random.seed"):  # Seeding the global generator must not be what it relies on.
            fitter.restart(seed)
        return np.concatenate([each.ravel() for each in fitter.network.get_weights()]).tolist()

    assert first_weights(1) == first_weights(1) != first_weights(2)


def test_a_gpu_that_is_not_used_is_explained(tmp_path, monkeypatch):
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: [])
    monkeypatch.setenv("PATH", str(tmp_path))
    assert describe_device() == "Training on the CPU."
    (tmp_path / "nvidia-smi").touch(mode=0o755)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert describe_device().endswith("not on the NVIDIA GPU: CUDA_VISIBLE_DEVICES hides it.")


def test_an_export_answers_like_its_function():
    inputs = {"window": np.float32([[1, np.nan], [np.inf, 4]])}
    graph = export(lambda window: 2 * known_values(window)[0], inputs)
    np.testing.assert_array_equal(run_graph(graph, inputs), [[2, 0], [0, 8]])


def test_an_export_that_differs_is_refused():
    # The converter really does get this one wrong: it multiplies the NaN by zero.
    def mistranslated(window):
        return tf.where(window < 10, window, tf.zeros_like(window))

    with pytest.raises(TyndallError, match="does not match the trained one"):
        export(mistranslated, {"window": np.float32([[1, np.nan]])})
