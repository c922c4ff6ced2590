"""Calibration with no monitor at hand: the built-in model, and a distant station."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tyndall_tables.writing import write_table
from tyndall_trainer import api
from tyndall_trainer.demo.synthetic import synthetic_colocation

SCRIPT = Path(__file__).parents[3] / "scripts" / "build_builtin.py"


def newest(model, pm25, humidity, fine_share=0.93):
    times = pd.date_range("2025-06-01", periods=len(pm25), freq="h", tz="UTC")
    table = pd.DataFrame({"pm25": pm25, "temperature": 14.0, "humidity": humidity}, times)
    return api.apply(model, table.assign(pm1=fine_share * table.pm25)).iloc[-1]


def test_the_builtin_model_follows_its_documented_formula():
    answer = newest("builtin", [30.0] * 24, 50.0)
    assert answer.pm25 == pytest.approx(1.03 * 31 / (1 + 0.26 / 1.65), rel=0.03)
    assert answer["flags"] == "generic_model"
    assert answer.pm25_low < 0.7 * answer.pm25 < 1.3 * answer.pm25 < answer.pm25_high


@pytest.mark.parametrize("humidity", [35.0, 85.0])
def test_the_builtin_model_shows_smoke_at_once(humidity):
    assert newest("builtin", [8.0] * 23 + [250.0], humidity).pm25 > 75


def test_the_builtin_model_takes_coarse_humid_spikes_for_fog_and_warns_of_dry_ones():
    fog, dust = (newest("builtin", [8.0] * 23 + [250.0], each, 0.6) for each in (92.0, 35.0))
    assert fog.pm25_high < 35
    assert dust.pm25_high > 150
    assert "suppressed_spike" in dust["flags"]


def test_the_script_rebuilds_a_generic_model(tmp_path, monkeypatch, capsys):
    files = [tmp_path / f"site-{seed}.csv" for seed in range(2)]
    for seed, path in enumerate(files):
        write_table(synthetic_colocation(20, seed).assign(flags="synthetic"), path)
    monkeypatch.setattr(sys, "argv", ["", *map(str, files), "--out", str(tmp_path / "new.onnx")])
    runpy.run_path(str(SCRIPT), run_name="__main__")
    assert "| site-1 | All sites |" in capsys.readouterr().out
    answer = newest(tmp_path / "new.onnx", [30.0] * 24, 50.0)
    assert answer["flags"] == "generic_model synthetic_model"
    assert answer.pm25 == pytest.approx(26.5, rel=0.1)  # By the synthetic sensor's formula.


def two_places():
    """A sensor that reads 1.5 times its own air, and a station. Each has plumes of its own."""
    table, rng = synthetic_colocation(42), np.random.default_rng(0)
    region = table.reference.interpolate().rolling(5, center=True, min_periods=1).mean()
    here, there = (
        region + (rng.random(len(table)) < 0.12) * rng.exponential(30, len(table)) for _ in range(2)
    )
    return table[["temperature", "humidity"]].assign(pm25=1.5 * here, reference=there)


@pytest.fixture(scope="module")
def distant():
    return api.calibrate(two_places(), distance_km=5, insist=True)


def test_a_distant_station_teaches_neither_a_flat_response_nor_to_hide_local_smoke(distant):
    for raw in (12.0, 60.0):
        assert newest(distant.model, [raw] * 24, 60.0).pm25 == pytest.approx(raw / 1.5, rel=0.15)
    plume = newest(distant.model, [12.0] * 23 + [300.0], 85.0)
    assert plume.pm25 == pytest.approx(200, rel=0.2)
    assert "distant_reference" in plume["flags"]


def test_its_report_gives_no_official_verdict(distant, tmp_path):
    distant.save(tmp_path)
    report = (tmp_path / "report.html").read_text()
    assert "What a distant monitor can tell" in report
    assert "EPA/600" not in report


def test_a_station_that_the_sensor_does_not_follow_is_refused():
    elsewhere = two_places().assign(reference=synthetic_colocation(42, seed=3).reference)
    with pytest.raises(api.TyndallError, match="does not follow that station"):
        api.calibrate(elsewhere, distance_km=5, insist=True)
