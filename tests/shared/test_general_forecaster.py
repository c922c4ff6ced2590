"""The shipped forecaster behaves sensibly. Synthetic air says nothing of its accuracy."""

import numpy as np
import pytest

from tyndall_shared.builtin import BUILTIN_FORECASTER
from tyndall_shared.runner import Model

HOURS = np.arange(-167, 25)


@pytest.fixture(scope="module")
def forecast():
    model = Model.load(BUILTIN_FORECASTER, "forecast")
    return lambda weeks, level=35: model.forecast(
        np.array(weeks)[..., None], [0] * len(weeks), level
    )


def test_any_week_gives_an_ordered_interval_and_a_chance_that_falls_with_the_level(forecast):
    random = np.random.default_rng(0)
    weeks = np.exp(random.normal(2, 2, (200, 1)) + random.normal(size=(200, 168)) * 0.5) - 1
    weeks[:, :-1][random.random((200, 167)) < random.random((200, 1))] = np.nan
    weeks[0], weeks[1, :-1] = 0, np.nan
    low_level, high_level = forecast(weeks, 10), forecast(weeks, 50)
    assert (low_level.low >= 0).all() and (low_level.low <= low_level.value).all()
    assert (low_level.value <= low_level.high).all() and np.isfinite(low_level.high).all()
    assert (low_level.exceedance >= high_level.exceedance).all()
    assert all("generic_model" in flags for flags in low_level.flags)


def test_it_finds_the_daily_cycle_in_any_time_zone(forecast):
    days = [20 + 10 * np.cos(2 * np.pi * (HOURS - peak) / 24) for peak in (6, 12, 18)]
    for day, value in zip(days, forecast([each[:168] for each in days]).value, strict=True):
        assert np.corrcoef(value, day[168:])[0, 1] > 0.6


def test_smoke_that_has_lasted_a_day_is_expected_to_stay(forecast):
    noise = np.exp(np.random.default_rng(0).normal(0, 0.08, 168))
    found = forecast([np.where(HOURS[:168] > -24, 200, 6) * noise])
    assert found.value[0, :6].min() > 150 and found.exceedance.min() > 0.8
