import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tyndall_shared.indices import eu_band, nowcast, us_aqi, us_category

AQI = {
    0: 0,
    9.0: 50,
    9.09: 50,
    9.1: 51,
    12.0: 56,
    35.4: 100,
    35.5: 101,
    35.9: 102,
    55.4: 150,
    55.5: 151,
    125.4: 200,
    125.5: 201,
    150: 225,
    225.4: 300,
    225.5: 301,
    325.4: 500,
    500: 848,
}


@pytest.mark.parametrize(("concentration", "index"), AQI.items())
def test_us_aqi_has_the_2024_breakpoints(concentration, index):
    assert us_aqi(concentration) == index


@pytest.mark.parametrize(
    ("hours", "exact", "index"),
    [
        ([21, None, 35, 49.2, 48.6, 53.7, 66.2, 69.2, 64.9, 50, 43, 34.9], 28.409801, 87),
        ([30.5, 28.8, 29.5, 30, 32.4, 31.1, 28.2, 30.7, 32.8, 32.6, 33.1, 28.5], 30.376563, 90),
        ([None, 20, 10], 16.666667, 65),
        ([71] + [0] * 11, 35.508669, 101),
        ([9.1] * 12, 9.1, 51),
        ([0] * 12, 0, 0),
    ],
)
def test_nowcast(hours, exact, index):
    assert nowcast(hours) == pytest.approx(exact, abs=1e-6)
    assert us_aqi(nowcast(hours)) == index


@pytest.mark.parametrize("hours", [[21, None, None, 4], [21, math.nan], []])
def test_nowcast_needs_two_of_the_newest_three_hours(hours):
    assert nowcast(hours) is None


@given(st.lists(st.floats(0, 2000), min_size=2, max_size=12))
def test_nowcast_lies_among_its_hours(hours):
    assert min(hours) - 1e-9 <= nowcast(hours) <= max(hours) + 1e-9


@given(st.floats(-5, 2000), st.floats(0, 50))
def test_dirtier_air_never_scores_lower(concentration, more):
    assert 0 <= us_aqi(concentration) <= us_aqi(concentration + more)


def test_names_change_at_the_edges():
    assert [us_category(each) for each in (9.09, 9.1, 900)] == ["good", "moderate", "hazardous"]
    edges = [eu_band(each) for each in (5, 5.1, 15.1, 50.1, 140, 140.1)]
    assert edges == ["good", "fair", "moderate", "poor", "very_poor", "extremely_poor"]
