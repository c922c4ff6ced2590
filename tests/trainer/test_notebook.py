"""The API as a notebook's user calls it."""

import nbformat
import numpy as np
import pandas as pd
import pytest
from nbclient import NotebookClient

from tyndall_trainer import api


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """It holds two synthetic weeks beside a monitor, as `weeks.csv`."""
    random, folder = np.random.default_rng(0), tmp_path_factory.mktemp("notebook")
    truth = 12 * np.exp(np.convolve(random.normal(size=365), np.hanning(6), "valid") / 3)
    table = pd.DataFrame(
        {
            "pm25": 1.5 * truth + random.normal(0, 0.5, 360),
            "temperature": 15 + random.normal(size=360),
            "humidity": 50 + 5 * random.normal(size=360),
            "reference": truth,
            "flags": "synthetic",
        },
        pd.date_range("2024-03-01", periods=360, freq="h", tz="UTC", name="time"),
    )
    table.to_csv(folder / "weeks.csv")
    return folder


def test_files_results_and_dicts_stand_for_tables_models_and_settings(folder):
    file = folder / "weeks.csv"
    calibration = api.calibrate(str(file), compare=False, settings={"epochs": 3}, seed=np.int64(1))
    assert len(repr(calibration)) < 100 and "synthetic" in repr(calibration)
    table = api.read(file, {"timezone": "UTC"})
    hours = api.apply(calibration, file)
    pd.testing.assert_frame_equal(hours, api.apply(calibration.model, table))
    assert repr(api.evaluate(calibration, [table], insist=True)).startswith("<Evaluation")
    assert api.forecast("builtin", hours).equals(api.forecast("builtin", hours["pm25"]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda file: api.calibrate(file, epochs=3), "unexpected keyword argument 'epochs'; it"),
        (lambda file: api.calibrate(file, settings={"epoch": 3}), "`settings`.*`epoch`"),
        (lambda file: api.calibrate(file, seed="1"), "`seed` cannot be '1'"),
        (lambda file: api.calibrate(api.read(file).pm25), "`units` takes .* not a Series"),
        (lambda file: api.apply(api.read(file), "builtin"), "`model` comes first"),
        (lambda file: api.apply(None, file), "`model` takes .* not None"),
        (lambda file: api.read(api.read(file)), "`files` takes .* not a DataFrame"),
        (lambda file: api.read(file, {"zone": "UTC"}), "`options` has no field 'zone'"),
        (lambda file: api.read(file, {"stamp": "End"}), "`options` cannot be .*stamp"),
        (lambda file: api.forecast("builtin", [1.0, 2.0]), "`series` takes one column"),
        (lambda file: api.compare_cells(api.read(file), "."), "`stations` takes"),
    ],
)
def test_a_wrong_call_names_the_argument(folder, call, message):
    with pytest.raises(api.TyndallError, match=message):
        call(folder / "weeks.csv")


def test_an_error_names_no_option_of_the_command_line(tmp_path):
    (tmp_path / "a--b.csv").write_text("time,pm25\n2024-03-01 00:00,1\n2024-03-01 01:00,2\n")
    with pytest.raises(api.TyndallError, match=r"a--b\.csv.*ReadOptions\.timezone") as caught:
        api.read(tmp_path / "a--b.csv")
    assert "--timezone" in caught.value.for_commands


def test_a_notebook_shows_the_verdict_a_chart_and_a_bar_with_no_warning(folder):
    cells = [
        "from tyndall_trainer import api\napi.calibrate('weeks.csv', compare=False)",
        "from tyndall_trainer.progress import track\nsum(track(range(4), 'Adding'))",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": folder}}).execute()
    (*_, verdict, chart), (bar, total) = (cell.outputs for cell in notebook.cells)
    assert "synthetic" in verdict.data["text/html"] and "this sensor" in verdict.data["text/html"]
    assert "application/vnd.plotly.v1+json" in chart.data
    assert all(each.output_type != "stream" for cell in notebook.cells for each in cell.outputs)
    assert (bar.output_type, total.data["text/plain"]) == ("display_data", "6")
