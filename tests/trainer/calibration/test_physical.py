"""The physical model in dirty air, on synthetic sensors whose faults are known."""

import numpy as np
import pandas as pd
import pytest

from tyndall_tables.provenance import Provenance
from tyndall_tables.windows import cut_windows
from tyndall_trainer import api
from tyndall_trainer.calibration.colocation import Colocation
from tyndall_trainer.calibration.equations import equations
from tyndall_trainer.calibration.folds import dirtiest_weeks, later_weeks
from tyndall_trainer.calibration.physical import growth_factor
from tyndall_trainer.calibration.physical_fit import Recipe, fit_physical
from tyndall_trainer.demo.synthetic import synthetic_colocation
from tyndall_trainer.learning.estimator import estimates

FOGGY = synthetic_colocation(42)
AIR = FOGGY[["temperature", "humidity", "reference"]]
NOISE = np.random.default_rng(0).normal(size=len(AIR))
# Twice the truth, as a PurpleAir reads, with humidity adding to it.
STEADY = AIR.assign(pm25=(2 * AIR.reference + 0.1 * (AIR.humidity - 60) + NOISE).clip(0.1))
RARELY = np.random.default_rng(1).random(len(AIR)) < 0.04
SPIKY = STEADY.assign(pm25=STEADY.pm25 * np.where(RARELY, 20, 1))


def physical(table, **options):
    return api.calibrate(table, "physical", compare=False, insist=True, **options)


@pytest.fixture(scope="module")
def steady():
    return physical(Provenance(True, "purpleair").attach(STEADY.copy()))


@pytest.fixture(scope="module")
def spiky():
    return physical(SPIKY)


def day(pm25, humidity, temperature=14.0):
    times = pd.date_range("2025-06-01", periods=len(pm25), freq="h", tz="UTC")
    return pd.DataFrame({"pm25": pm25, "temperature": temperature, "humidity": humidity}, times)


def newest(calibration, *arguments, **options):
    return api.apply(calibration.model, day(*arguments, **options)).iloc[-1]


def fitted(table):
    colocation = Colocation.of({"unit": table})
    return fit_physical(colocation.paired, colocation.channels, Recipe())


@pytest.mark.parametrize(
    ("humidity", "factor"), [(0, 1), (50, 1.2424), (80, 1.9697), (90, 3.1818), (99, 5.6061)]
)
def test_growth_factor_matches_worked_numbers(humidity, factor):
    assert float(growth_factor(float(humidity), 0.4)) == pytest.approx(factor, abs=1e-4)


def test_water_uptake_is_found_where_there_is_some_and_only_there():
    swelling = AIR.assign(pm25=AIR.reference * growth_factor(AIR.humidity, 0.4).numpy())
    assert fitted(swelling).coefficients["kappa"] == pytest.approx(0.4, abs=0.04)
    assert fitted(STEADY).coefficients["kappa"] < 0.02


@pytest.mark.parametrize("humidity", [35.0, 85.0])
def test_smog_far_beyond_training_reads_at_its_level(steady, humidity):
    answer = newest(steady, [500.0] * 24, humidity)
    assert answer.pm25 == pytest.approx(250, rel=0.1)
    assert answer.pm25_high > 1.25 * answer.pm25


@pytest.mark.parametrize("earlier", [[16.0] * 23, []], ids=["after a clean day", "after a start"])
def test_a_sensor_that_never_spiked_shows_a_plume_in_its_first_hour(steady, earlier):
    answer = newest(steady, [*earlier, 500.0], 35.0)
    assert answer.pm25 == pytest.approx(250, rel=0.15)
    assert "suppressed_spike" not in answer["flags"]


@pytest.mark.parametrize("humidity", [35.0, 85.0])
@pytest.mark.parametrize("earlier", [[16.0] * 23, []], ids=["after a clean day", "after a start"])
def test_a_spike_that_is_held_down_is_flagged_and_the_top_allows_for_smoke(
    spiky, earlier, humidity
):
    answer = newest(spiky, [*earlier, 500.0], humidity)
    assert answer.pm25 < 80
    assert answer.pm25_high > 190
    assert "suppressed_spike" in answer["flags"]


def test_a_sensor_that_spikes_still_shows_smoke_that_lasts(spiky):
    assert newest(spiky, [16.0] * 18 + [500.0] * 6, 35.0).pm25 > 150
    assert "suppressed_spike" not in newest(spiky, [16.0] * 24, 60.0)["flags"]


def test_the_live_value_is_not_damped(spiky):
    live = spiky.model.calibrate_live([[500, 14, 35]], [0])
    assert live.pm25[0] == pytest.approx(250, rel=0.3)


def test_the_interval_widens_in_a_new_season(steady):
    usual, winter = (newest(steady, [40.0] * 24, 60.0, temperature=each) for each in (14.0, -10.0))
    assert winter.pm25_high - winter.pm25_low > 1.5 * (usual.pm25_high - usual.pm25_low)


def test_a_purpleair_is_compared_with_the_epas_correction(steady):
    hour = steady.hours.iloc[0]
    assert hour.epa == pytest.approx(0.524 * hour.pm25_raw - 0.0862 * hour.humidity + 5.75)
    assert list(steady.assessment.overall) == ["raw", "physical", "epa", "calibrated"]


@pytest.mark.parametrize("raw", [25.0, 300.0])
def test_the_printed_equation_gives_the_models_answer(raw):
    model = fitted(FOGGY)
    model.coefficients["damping"] = 0.0
    hours = day([raw] * 24, 50.0).assign(pm1=0.9 * raw, pm10=1.1 * raw)
    [answer] = estimates(model, cut_windows(hours, model.scales.channels, 24)[-1:])
    c = equations([model])["physical"].coefficients
    r1, r10 = np.clip(
        np.log((1 + hours.iloc[0][["pm1", "pm10"]]) / (1 + raw)),
        model.scales.scaler.low[2:],
        model.scales.scaler.high[2:],
    )
    x = (1 + raw) / (1 + c["κ"] / 1.65 * 50 / (100 - 50))
    gain = c["gain"] * np.exp(c["s_T"] * 14 + c["s_r1"] * r1 + c["s_r10"] * r10)
    expected = gain * x + c["a"] * 14 + c["b"] * 50 + c["c"] + c["d"] * max(x - c["knee"], 0)
    assert answer == pytest.approx(expected, rel=1e-3)


def test_validation_keeps_later_and_dirtier_weeks_apart():
    windows = Colocation.of({"unit": STEADY}).paired
    earlier, later = (windows[rows] for rows in later_weeks(windows, 0.4, 0.6))
    assert later.starts_s.min() - earlier.starts_s.max() > 24 * 3600
    assert len(later) == pytest.approx(0.2 * len(windows), abs=2)
    cleaner, dirtier = dirtiest_weeks(windows)
    assert (cleaner != dirtier).all()
    assert windows.targets[dirtier].mean() > 1.4 * windows.targets[cleaner].mean()
