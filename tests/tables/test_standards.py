import numpy as np
import pandas as pd
import pytest

from tyndall_tables import standards
from tyndall_tables.standards import Compliance

REFERENCE = pd.Series([5, 10, 15, 20, 30.0])
SENSORS = pd.DataFrame(
    {"A": [7, 12, 19, 24, 37], "B": [6, 11, 17, 25, 35], "C": [8, 13, 18, 23, 39]}, dtype=float
)


def hours(days, start="2025-01-01"):
    times = pd.date_range(start, periods=days * 24, freq="h", tz="UTC")
    return pd.Series(20 + 12 * np.sin(np.arange(len(times)) / 50), times)


def verdicts(criteria):
    return {each.name: each.verdict for each in criteria}


def test_epa_figures():
    assert standards.pooled_error(SENSORS, REFERENCE) == pytest.approx((4.179, 26.121), abs=1e-3)
    assert standards.precision(SENSORS)[:2] == pytest.approx((1.069, 5.454), abs=1e-3)
    fit = standards.regression(SENSORS["A"], REFERENCE)
    assert fit == pytest.approx((1.20541, 0.51351, 0.99779), abs=1e-5)


@pytest.mark.parametrize(
    ("unit", "level", "expected"), [("C", 30, 15.131), ("C", 25, 12.926), ("A", 30, 13.351)]
)
def test_eu_expanded_uncertainty(unit, level, expected):
    found = standards.expanded_uncertainty(SENSORS[unit], REFERENCE, level)
    assert found == pytest.approx(expected, abs=1e-3)


def test_eu_uncertainty_between_sensors():
    assert standards.precision(SENSORS)[2] == pytest.approx(1.265, abs=1e-3)


def test_gaps_in_the_reference_do_not_shrink_the_error():
    reference = pd.Series([10, np.nan, 20, np.nan])
    assert standards.pooled_error(pd.DataFrame({"A": [18.0, 5, 28, 5]}), reference)[0] == 8


def test_a_day_needs_eighteen_hours():
    table = hours(2).to_frame("A")
    table.iloc[:6], table.iloc[24:31] = np.nan, np.nan
    assert standards.daily_means(table)["A"].notna().tolist() == [True, False]


def test_a_true_sensor_passes_and_what_cannot_be_known_is_not_assessed():
    truth = hours(32, start="2025-01-01 13:00")
    result = Compliance.of((truth + 0.5).to_frame("A"), truth)
    unknown = [
        name
        for name, verdict in verdicts(result.epa_daily + result.eu).items()
        if verdict != "pass"
    ]
    assert unknown == [
        "SD between units",
        "CV between units",
        "Class 1: between units",
        "Class 1: humidity factor (needs a separate probe)",
    ]
    assert result.epa_daily[-1].values == [100]


@pytest.mark.parametrize(
    ("level", "error", "expected"), [(8, 3, "pass"), (100, 12, "pass"), (20, 12, "fail")]
)
def test_either_of_a_pair_of_targets_will_do(level, error, expected):
    truth = hours(31) * level / 20
    result = Compliance.of(pd.DataFrame({"A": truth + error, "B": truth - error}), truth)
    found = verdicts(result.epa_daily)
    pairs = ["RMSE", "NRMSE", "SD between units", "CV between units"]
    assert [found[name] for name in pairs] == [expected] * 4


@pytest.mark.parametrize(("offset", "highest"), [(-7, 48), (0, 34), (5.5, 24)])
def test_days_follow_local_standard_time(offset, highest):
    truth = 0 * hours(5)
    truth["2025-01-03 07:00":"2025-01-04 06:00"] = 48.0
    assert Compliance.of(truth.to_frame("A"), truth, None, offset).highest_day == highest


def test_the_worst_unit_decides():
    truth = hours(31)
    result = Compliance.of(pd.DataFrame({"A": truth, "B": 1.5 * truth}), truth)
    assert verdicts(result.epa_daily)["Slope"] == verdicts(result.eu)["Class 1: slope"] == "fail"


@pytest.mark.parametrize("count", [5, 10 * 24])
def test_a_short_test_gets_no_verdict(count):
    truth = hours(10).iloc[:count]
    result = Compliance.of(truth.to_frame("A"), truth)
    assert set(verdicts(result.epa_daily + result.eu).values()) == {"not assessed"}
    assert (result.epa_days_short, result.eu_days_short) == (30 - count // 24, 14 - count // 24)
