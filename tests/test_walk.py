"""The users' whole paths, by the manual's own commands, in a folder outside the checkout."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.broker import broker, until  # noqa: F401
from tests.services import Monitor, openaq_serving
from tyndall_tables.writing import write_table
from tyndall_trainer.demo.synthetic import synthetic_colocation

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COLOCATED_HOURS, LATER_HOURS = 23 * 24, 3 * 24


def blocks(language):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.MULTILINE | re.DOTALL)
    return {page.name: pattern.findall(page.read_text()) for page in PAGES}


class Manual:
    """Runs the manual's commands, and remembers which are left."""

    def __init__(self, folder, url):
        text = "".join(block for page in blocks("sh").values() for block in page)
        lines = (line.split("#")[0].strip() for line in text.replace("\\\n", "").splitlines())
        commands = (line.removeprefix("sudo ") for line in lines)
        self.all = [each for each in dict.fromkeys(commands) if re.match(r"tyndall(-node)? ", each)]
        self.left, self.folder, self._url = set(self.all), folder, url
        (folder / "node.toml").write_text(
            '[sps30]\nport = "no-such-port"\n[sht85]\nbus = "no-such-bus"\n'
        )

    def line(self, command, extra=""):
        """The command with the test's own places. Of an option given twice, the last counts."""
        if command.startswith("tyndall-node"):
            extra = f"--config node.toml --state-dir state {extra}"
            if command.split()[1] in ("run", "doctor"):
                extra += f" --broker {self._url} --node-id roof"
        return [
            "sh",
            "-c",
            f"exec {shlex.quote(str(Path(sys.executable).parent))}/{command} {extra}",
        ]

    def find(self, start):
        [command] = [each for each in self.all if each.startswith(start)]
        self.left.discard(command)
        return command

    def type(self, command, extra="", status=0):
        done = subprocess.run(
            self.line(command, extra), cwd=self.folder, capture_output=True, text=True, check=False
        )
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done.stdout

    def follow(self, start, extra="", status=0):
        return self.type(self.find(start), extra, status)

    def table(self, name):
        return pd.read_csv(self.folder / name, index_col="time", parse_dates=True)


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


def test_from_a_new_node_to_calibrated_values_and_forecasts(tmp_path, broker, monkeypatch):  # noqa: F811
    manual, heard = Manual(tmp_path, broker.url), broker.subscribe()
    air = synthetic_colocation((COLOCATED_HOURS + LATER_HOURS) // 24, start="2025-03-15")
    write_table(air.iloc[:COLOCATED_HOURS].drop(columns="reference"), tmp_path / "air.csv")
    write_table(air.iloc[COLOCATED_HOURS:].drop(columns="reference"), tmp_path / "node-later.csv")
    write_monitor(air.reference, tmp_path / "monitor.csv")  # Summer time begins in these weeks.

    # Day one: the built-in model.
    manual.type("tyndall-node run --replay air.csv")
    recorded = air.pm25.iloc[:COLOCATED_HOURS].count()
    first_hours = heard.wait_for("hourly", recorded)
    assert all("generic_model" in each["flags"] for each in first_hours)
    manual.follow("tyndall-node export")
    assert manual.table("node.csv").pm25.count() == recorded
    manual.follow("tyndall apply builtin")
    published = [each["pm25"] for each in first_hours]
    assert manual.table("day-one.csv").pm25.tolist() == pytest.approx(published, abs=0.1)

    # From the nearest station.
    station = Monitor("Riverside", (45.1, 7.69), air.reference.dropna().to_dict())
    with openaq_serving([station], tmp_path, monkeypatch):
        assert "difference from the station" in manual.follow("tyndall calibrate node.csv --near")
    report = (tmp_path / "nearby/report.html").read_text()
    assert "The monitor stood 3.3 km away" in report
    assert "PM2.5 at Riverside" in report

    # Beside the monitor.
    manual.follow("tyndall convert")
    assert manual.table("hourly.csv").pm25.dropna().to_dict() == air.reference.dropna().to_dict()
    manual.follow("tyndall tune", "--trials 1 --epochs 2")
    said = manual.follow(
        "tyndall calibrate node.csv --reference", "--settings search/settings.json --no-compare"
    )
    assert "Calibration cut the typical error" in said
    assert "Synthetic data" in (tmp_path / "calibration/report.html").read_text()
    manual.follow("tyndall apply calibration")
    manual.follow("tyndall forecast train")
    manual.follow("tyndall forecast predict")
    assert manual.table("forecasts.csv").h24.count() == recorded

    # Install both models, and see what a subscriber gets.
    for name in ("calibration/model.onnx", "forecast/forecast.onnx"):
        (tmp_path / Path(name).name).write_bytes((tmp_path / name).read_bytes())
        manual.follow(f"tyndall-node install-model {Path(name).name}")
    manual.type("tyndall-node run --replay node-later.csv")
    later = air.iloc[COLOCATED_HOURS:].dropna(subset="pm25")
    hours = pd.DataFrame(heard.wait_for("hourly", recorded + len(later))[recorded:])
    hours = hours.set_index(pd.to_datetime(hours.pop("time")))
    manual.type("tyndall apply model.onnx air.csv node-later.csv --out offline.csv")
    offline = manual.table("offline.csv").loc[later.index]
    assert hours.pm25.to_numpy() == pytest.approx(offline.pm25.to_numpy(), abs=0.1)
    errors = hours[["pm25", "pm25_raw"]].sub(later.reference, axis=0).abs().mean()
    assert errors.pm25 < 0.5 * errors.pm25_raw

    last = f"{later.index[-1]:%Y-%m-%dT%H:%M:%SZ}"
    [forecast, *_] = until(lambda: [f for f in heard.payloads("forecast") if f["time"] == last])
    # The node forecasts from its whole week, recalibrated with the new model.
    manual.type(
        "tyndall forecast predict forecast.onnx offline.csv --column pm25 --out expected.csv"
    )
    expected = manual.table("expected.csv").iloc[-1, :24].to_numpy(float)
    assert [each["pm25"] for each in forecast["hours"]] == pytest.approx(expected, abs=0.05)

    # Look after it.
    assert "The model holds" in manual.follow("tyndall evaluate")
    assert "no-such-port" in manual.follow("tyndall-node doctor", status=1)
    (tmp_path / "older.onnx").write_bytes((ROOT / "tests/fixtures/v1/model.onnx").read_bytes())
    manual.type("tyndall-node install-model older.onnx")
    model_id = json.loads((tmp_path / "calibration/metrics.json").read_text())["model_id"]
    assert model_id in manual.follow("tyndall-node install-model --rollback")
    assert "Queued 24 hours" in manual.follow(
        "tyndall-node resend", "--from 2025-03-16 --to 2025-03-16"
    )
    manual.follow("tyndall-node set-time --run", status=1)  # There is no such run.
    manual.left.discard("tyndall-node set-time")
    assert "No run" in manual.type("tyndall-node set-time")
    line = manual.line(manual.find("tyndall-node run --simulate"))
    with subprocess.Popen(line, cwd=tmp_path, stderr=subprocess.DEVNULL) as node:
        try:
            count = len(heard.texts("status"))
            until(lambda: "online" in heard.texts("status")[count:])
            for command in [each for each in manual.all if each.startswith("tyndall-node status")]:
                manual.left.discard(command)
                assert model_id in manual.type(command)
        finally:
            node.terminate()
    assert "built-in" in manual.follow("tyndall-node install-model builtin")

    # The operator's pages.
    (tmp_path / "hub.toml").write_text('store = "hub.sqlite"\n')
    manual.type("tyndall-hub import calibrated.csv --node roof --replace --config hub.toml")
    manual.type("tyndall-hub export --out fleet.csv --config hub.toml")
    assert manual.table("fleet.csv").pm25.tolist() == manual.table("calibrated.csv").pm25.tolist()

    # The researcher's pages.
    for name in ("2025PM25.csv", "2025PM10.csv"):
        write_rama(air.reference, tmp_path / "rama" / name)
    narrowed = "--cell elman --epochs 1 --window 2"
    assert manual.follow("tyndall forecast compare", narrowed).count("persistence") == 2
    [example] = blocks("python")["python.md"]
    subprocess.run([sys.executable, "-c", example], cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / "notebook/model.onnx").exists()

    assert not manual.left


@pytest.mark.parametrize("page", PAGES, ids=lambda each: each.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\(([^):]+)\)", page.read_text()):
        name, _, anchor = target.partition("#")
        path = Path(os.path.normpath(page.parent / name)) if name else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
