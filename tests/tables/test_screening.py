import numpy as np
import pytest

from tyndall_tables.screening import screen
from tyndall_trainer import api
from tyndall_trainer.calibration.colocation import Colocation
from tyndall_trainer.demo.synthetic import synthetic_colocation

TABLE = synthetic_colocation(42).interpolate().bfill()


def spoilt(hours, **columns):
    table = TABLE.copy()
    for name, values in columns.items():
        table.loc[table.index[300 : 300 + hours], name] = values
    return table


@pytest.mark.parametrize("seed", range(5))
def test_a_sound_record_is_left_alone(seed):
    assert screen({"unit": synthetic_colocation(60, seed)})[1] == []


@pytest.mark.parametrize(
    ("channel", "values", "hours", "words"),
    [
        (
            "reference",
            985.0,
            1,
            "and straight back (985 at 2025-03-13 12:00",
        ),
        ("reference", 985.0, 5, "peak that no sensor saw"),
        ("reference", 0.0, 336, "reference stayed at zero"),
        ("reference", np.tile([0.1, -0.2], 50), 100, "reference stayed at zero"),
        ("reference", 12.5, 30, "reference was stuck"),
        ("pm25", 17.0, 30, "particle sensor was stuck"),
        ("pm25", 0.0, 100, "particle sensor was stuck"),
        ("temperature", -45.0, 30, "temperature was stuck"),
        ("humidity", 0.0, 3, "humidity read 0 %"),
        ("humidity", 100.0, 200, "humidity was stuck at 100 %"),
        ("humidity", 55.5, 30, "humidity was stuck"),
        ("humidity", np.linspace(0.4, 0.8, 50), 50, "as if it were a fraction"),
    ],
)
def test_a_fault_is_left_out_and_named(channel, values, hours, words):
    colocation = Colocation.of({"unit": spoilt(hours, **{channel: values})})
    [note] = colocation.setup.set_aside
    assert words in note
    assert note.startswith(f"Set aside {hours} hour")
    assert len(colocation.paired) == len(TABLE) - hours


@pytest.mark.parametrize(
    ("hours", "columns"),
    [
        (1, {"reference": 700.0, "pm25": 900.0}),
        (6, {"reference": [300, 900, 700, 400, 150, 60.0]}),
        (36, {"humidity": 100.0}),
        (40, {"pm25": 0.0, "reference": np.linspace(1, 3, 40)}),
    ],
    ids=["fireworks", "a dust storm that the sensor misses", "a long fog", "very clean air"],
)
def test_real_extremes_are_kept(hours, columns):
    assert screen({"unit": spoilt(hours, **columns)})[1] == []


def test_a_peak_that_one_unit_saw_is_kept_for_all():
    saw, missed = spoilt(1, reference=700.0, pm25=900.0), spoilt(1, reference=700.0)
    assert screen({"saw": saw, "missed": missed})[1] == []


def test_a_record_that_is_mostly_faults_is_refused_with_the_cause():
    with pytest.raises(api.TyndallError, match=r"too little data.*humidity was stuck at 100 %"):
        api.calibrate(TABLE.assign(humidity=100.0), insist=True)


def test_a_false_peak_does_not_spoil_an_evaluation():
    clean, peaked = (api.evaluate("builtin", each) for each in (TABLE, spoilt(1, reference=985.0)))
    errors = [each.assessment.overall["calibrated"].rmse for each in (clean, peaked)]
    assert errors[1] == pytest.approx(errors[0], rel=0.01)
