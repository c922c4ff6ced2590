"""The paths of an owner and a researcher, by the manual's own commands.

tests/hub/test_manual.py does the same for the hub.
"""

import json
import os
import re
import shutil
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest

from tests.broker import broker, until  # noqa: F401
from tests.device import models
from tests.manual import PAGES, ROOT, Manual, at_home, blocks  # noqa: F401
from tests.services import Monitor, openaq_serving
from tyndall_tables.writing import write_table
from tyndall_trainer.demo.synthetic import synthetic_colocation

# ruff: noqa: F811 (the fixture `broker`)

COLOCATED_HOURS, LATER_HOURS = 23 * 24, 3 * 24
# Summer time begins in these weeks.
AIR = synthetic_colocation((COLOCATED_HOURS + LATER_HOURS) // 24, start="2025-03-15")
COLOCATED, LATER = AIR.iloc[:COLOCATED_HOURS], AIR.iloc[COLOCATED_HOURS:].dropna(subset="pm25")


def write_monitor(reference, path):
    """As an agency might: a title, semicolons, decimal commas, and local time at the hour's end."""
    ends = (reference.index + pd.Timedelta(hours=1)).tz_convert("Europe/Rome")
    rows = pd.DataFrame(
        {"Data": ends.strftime("%d/%m/%Y %H:%M"), "PM2,5 (µg/m³)": reference.to_numpy()}
    )
    text = rows.to_csv(sep=";", decimal=",", index=False, na_rep="-999")
    path.write_text(f"Synthetic station;\n;\n{text}", encoding="utf-8")


def write_rama(values, path):
    local = values.index.tz_convert("Etc/GMT+6")
    rows = pd.DataFrame({"FECHA": local.strftime("%d/%m/%Y"), "HORA": local.hour + 1})
    rows = rows.assign(MER=values.round().to_numpy(), TLA=(1.1 * values).round().to_numpy())
    path.parent.mkdir(exist_ok=True)
    rows.to_csv(path, index=False, na_rep="-99", float_format="%.0f")


@pytest.fixture
def manual(tmp_path, broker):
    """In a folder with a node's export, its later hours and a monitor's download."""

    def options(words):
        node = ["--config", "node.toml", "--state-dir", "state"] * (words[0] == "tyndall-node")
        return node + ["--broker", broker.url, "--node-id", "roof"] * (
            words[1] in ("run", "doctor")
        )

    (tmp_path / "node.toml").write_text(
        '[sps30]\nport = "no-such-port"\n[sht85]\nbus = "no-such-bus"\n'
    )
    write_table(COLOCATED.drop(columns="reference"), tmp_path / "node.csv")
    write_table(LATER.drop(columns="reference"), tmp_path / "node-later.csv")
    write_monitor(AIR.reference, tmp_path / "monitor.csv")
    return Manual(tmp_path, options)


def test_day_one_and_the_nearest_station(manual, broker, tmp_path, monkeypatch):
    manual.open("tyndall", "day-one.md")
    heard, recorded = broker.subscribe(), COLOCATED.pm25.count()
    manual.type("tyndall-node run --replay node.csv")
    hours = heard.wait_for("hourly", recorded)
    assert all("generic_model" in each["flags"] for each in hours)
    manual.type("tyndall-node export --out node.csv")
    assert manual.table("node.csv").pm25.count() == recorded
    manual.follow("tyndall apply builtin")
    published = [each["pm25"] for each in hours]
    assert manual.table("day-one.csv").pm25.tolist() == pytest.approx(published, abs=0.1)

    station = Monitor("Riverside", (45.1, 7.69), AIR.reference.dropna().to_dict())
    with openaq_serving([station], tmp_path, monkeypatch):
        assert "difference from the station" in manual.follow("tyndall calibrate node.csv --near")
        manual.finish()
    report = (tmp_path / "nearby/report.html").read_text()
    assert "The monitor stood 3.3 km away" in report
    assert "PM2.5 at Riverside" in report
    assert "Synthetic data" in report  # The node flags what it replays.


def test_from_a_co_location_to_the_values_that_a_subscriber_gets(manual, broker, tmp_path):
    manual.open("tyndall", *sorted(PAGES.keys() - {"day-one.md", "forecast.md"}))
    manual.follow("tyndall convert monitor.csv")
    assert manual.table("hourly.csv").pm25.dropna().to_dict() == AIR.reference.dropna().to_dict()
    manual.follow("tyndall tune", "--trials 1 --epochs 2")
    said = manual.follow(
        "tyndall calibrate node.csv --reference", "--settings search/settings.json --no-compare"
    )
    assert "Calibration cut the typical error" in said
    manual.follow("tyndall apply calibration")
    assert "The model holds" in manual.follow("tyndall evaluate")

    heard = broker.subscribe()
    model_id = json.loads((tmp_path / "calibration/metrics.json").read_text())["model_id"]
    assert model_id in manual.type("tyndall-node install-model calibration/model.onnx")
    manual.type("tyndall-node run --replay node-later.csv")
    hours = pd.DataFrame(heard.wait_for("hourly", len(LATER)))
    hours = hours.set_index(pd.to_datetime(hours.pop("time")))
    manual.type("tyndall apply calibration/model.onnx node-later.csv --out offline.csv")
    assert hours.pm25.tolist() == pytest.approx(manual.table("offline.csv").pm25.tolist(), abs=0.1)
    errors = hours[["pm25", "pm25_raw"]].sub(LATER.reference, axis=0).abs().mean()
    assert errors.pm25 < 0.5 * errors.pm25_raw

    manual.type("tyndall-hub import calibrated.csv --node roof --store hub.sqlite")
    manual.type("tyndall-hub export --out fleet.csv --store hub.sqlite")
    assert manual.table("fleet.csv").pm25.tolist() == manual.table("calibrated.csv").pm25.tolist()
    manual.take("tyndall calibrate colocation.csv")  # The programme's guide has its own test.
    manual.take("tyndall forecast compare")  # So has the forecaster.
    manual.finish()


def test_a_node_forecasts_as_the_trainer_does(manual, broker, tmp_path):
    manual.open("tyndall", "forecast.md").open("tyndall forecast", "papers.md")
    models.calibration(tmp_path / "model.onnx")
    manual.type("tyndall apply model.onnx node.csv --out calibrated.csv")
    manual.follow("tyndall forecast train")
    manual.follow("tyndall forecast predict forecast/")
    forecasts = manual.table("forecasts.csv")
    assert forecasts.h24.count() == COLOCATED.pm25.count()

    heard, last = broker.subscribe(), f"{forecasts.index[-1]:%Y-%m-%dT%H:%M:%SZ}"
    for name in ("model.onnx", "forecast/forecast.onnx"):
        manual.type(f"tyndall-node install-model {name}")
    manual.type("tyndall-node run --replay node.csv")
    [forecast, *_] = until(lambda: [f for f in heard.payloads("forecast") if f["time"] == last])
    expected = forecasts.iloc[-1, :24].to_numpy(float)
    assert [each["pm25"] for each in forecast["hours"]] == pytest.approx(expected, abs=0.05)

    for name in ("2025PM25.csv", "2025PM10.csv"):
        write_rama(AIR.reference, tmp_path / "rama" / name)
    narrowed = "--cell elman --epochs 1 --window 2"
    assert manual.follow("tyndall forecast compare", narrowed).count("persistence") == 2
    manual.finish()


def test_looking_after_a_node(manual, broker, tmp_path):
    manual.open("tyndall-node", *PAGES)
    heard = broker.subscribe()
    manual.type("tyndall-node run --replay node-later.csv")
    manual.follow("tyndall-node export")
    assert manual.table("node.csv").pm25.count() == len(LATER)
    assert "no-such-port" in manual.follow("tyndall-node doctor", status=1)
    day = LATER.index[30].date()
    assert "Queued 24 hours" in manual.follow("tyndall-node resend", f"--from {day} --to {day}")
    manual.follow("tyndall-node set-time --run", status=1)  # There is no such run.
    assert "No run" in manual.follow("tyndall-node set-time")

    shutil.copy(ROOT / "tests/fixtures/v1/model.onnx", tmp_path)
    models.forecaster(tmp_path / "forecast.onnx")
    [model_id] = re.findall(r"\b[0-9a-f]{12}\b", manual.follow("tyndall-node install-model model"))
    manual.follow("tyndall-node install-model forecast.onnx")
    manual.type(f"tyndall-node install-model {models.calibration(tmp_path / 'other.onnx')}")
    assert model_id in manual.follow("tyndall-node install-model --rollback")
    count = len(heard.texts("status"))
    with manual.process(manual.take("tyndall-node run --simulate")) as node:
        try:
            until(lambda: "online" in heard.texts("status")[count:])
            for command in [each for each in manual.left if each.startswith("tyndall-node status")]:
                assert model_id in manual.follow(command)
        finally:
            node.terminate()
    assert "built-in" in manual.follow("tyndall-node install-model builtin")
    manual.finish()


def test_the_python_example(manual, tmp_path):
    with chdir(tmp_path):
        exec(blocks("python.md", "python")[0], {})
    assert (tmp_path / "notebook/model.onnx").exists()


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\(([^):]+)\)", page.read_text()):
        name, _, anchor = target.partition("#")
        path = Path(os.path.normpath(page.parent / name)) if name else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
