import numpy as np
import pytest

from tyndall_shared.stuck import stuck_hours, stuck_runs


def noticed_after(value, others=None, colocated=False):
    """How many hours of 100 it takes, between two hours that differ."""
    pm25 = np.array([7.5, *[value] * 100, 7.5])
    others = None if others is None else np.resize(np.array(others, float), len(pm25))
    runs = stuck_runs(pm25, others, colocated)
    assert all((run.first, run.end) == (1, 101) for run in runs)
    assert stuck_hours(pm25, others, colocated).sum() == 100 * len(runs)
    return runs[0].noticed if runs else None


@pytest.mark.parametrize(
    ("value", "others", "colocated", "hours"),
    [
        (33, None, False, 25),
        (33, [20, 40], False, 25),
        (33, [20, 40], True, 8),
        (33, [30, 35], True, 25),
        (0, None, False, 72),
        (0, 2, False, 72),
        (0, 20, False, 25),
        (4.2, [3] * 50 + [40] * 52, False, 50),
        (0, 2, True, None),
        (0, 20, True, 25),
        (999.9, 8, False, 3),
        (999.9, np.nan, False, 6),
        (999.9, 600, False, 72),
        (999.9, [600] * 20 + [8] * 82, False, 20),
    ],
)
def test_how_long_a_value_must_last(value, others, colocated, hours):
    assert noticed_after(value, others, colocated) == hours


def test_daily_means_and_an_empty_record_are_not_stuck():
    assert stuck_runs(np.repeat([12.0, 140.0, 9.0], 24)) == []
    assert stuck_runs(np.array([])) == []
