from typing import get_args

import pytest

from tyndall_hub.config import IndexName
from tyndall_hub.ratings import INDICES, Rating, rate
from tyndall_shared import indices


@pytest.mark.parametrize(
    ("index", "pm25", "name", "number"),
    [
        ("us", 9.09, "Good", 50),
        ("us", 9.1, "Moderate", 51),
        ("us", 225.5, "Hazardous", 301),
        ("eu", 15, "Fair", None),
        ("eu", 15.1, "Moderate", None),
        ("in", 30.4, "Good", 50),
        ("in", 45, "Satisfactory", 75),
        ("in", 91, "Poor", 203),
        ("in", 250, "Very poor", 400),
        ("in", 251, "Severe", 401),
        ("uk", 11.4, "Low", 1),
        ("uk", 35.5, "Moderate", 4),
        ("uk", 70, "High", 9),
        ("uk", 71, "Very high", 10),
        ("ca", 0, "Low", 1),
        ("ca", 30.1, "Moderate", 4),
        ("ca", 100, "High", 10),
        ("ca", 100.1, "Very high", 11),
        ("au", 24.9, "Good", None),
        ("au", 50.1, "Poor", None),
        ("au", 301, "Extremely poor", None),
    ],
)
def test_steady_air_is_rated_as_the_authority_does(index, pm25, name, number):
    rating = rate(INDICES[index], pm25, [pm25] * 24)
    assert (INDICES[index].levels[rating.level].name, *rating[1:]) == (name, number, False)


@pytest.mark.parametrize("index", INDICES.values(), ids=INDICES)
def test_no_index_calls_arriving_smoke_clean(index):
    level = rate(index, 150, [3.0] * 24).level
    assert level == index.level_of(150)
    assert "closed" in index.levels[level].advice.windows
    assert "Open" in index.levels[0].advice.windows


@pytest.mark.parametrize(("index", "needed"), [("in", 16), ("uk", 18)])
def test_a_daily_index_needs_most_of_a_day(index, needed):
    hours = [None] * (24 - needed) + [5.0] * needed
    assert rate(INDICES[index], 5, hours).number is not None
    assert rate(INDICES[index], 5, [*hours[:-1], None]) == Rating(0, None, True)


def test_the_hub_and_the_node_agree_on_every_category():
    for pm25 in (hundredths / 100 for hundredths in range(0, 25_000, 5)):
        assert indices.US_CATEGORIES[INDICES["us"].level_of(pm25)] == indices.us_category(pm25)
        assert indices.EU_BANDS[INDICES["eu"].level_of(pm25)] == indices.eu_band(pm25)


def test_every_index_can_be_chosen_and_canada_has_no_eleven():
    assert set(get_args(IndexName)) == set(INDICES)
    assert [INDICES["ca"].label(number) for number in (10, 11)] == ["AQHI+ 10", "AQHI+ 10+"]
