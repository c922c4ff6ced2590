"""`run --replay` and `export`, as processes."""

import csv

import pytest

from tests.broker import free_port, until
from tests.device import models
from tests.device.station import HOUR, NOON
from tyndall_device.commands.export import export
from tyndall_device.commands.run import replay
from tyndall_device.config import Config, MqttSettings
from tyndall_device.simulation.rig import Parts
from tyndall_device.simulation.table import read_hours
from tyndall_shared.errors import TyndallError
from tyndall_shared.hours import stamp

# Half-past hours, a gap, fog, an hour without climate, one without PM, and clean air.
TABLE = """time,reference,pm25,temperature,humidity
2024-06-01T00:30:00Z,9,10,20,50
2024-06-01T01:30:00Z,9,5281.6,-2.4,100
2024-06-01T04:30:00Z,9,30,,
2024-06-01T05:30:00Z,9,,20,50
2024-06-01T06:30:00Z,9,,,
2024-06-01T07:30:00Z,9,0,20,50
2024-06-01T08:30:00Z,9,0,20,50
"""


@pytest.fixture
def table(tmp_path):
    (tmp_path / "hours.csv").write_text(TABLE)
    return tmp_path / "hours.csv"


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_a_replay_delivers_each_hour_as_the_model_sees_the_table(command, broker, table, tmp_path):
    heard = broker.subscribe()
    model = models.calibration(tmp_path / "m.onnx", 1, ("pm25", "humidity", "temperature"))
    done = command("run", "--replay", table, "--model", model, "--broker", broker.url)
    assert done.returncode == 0 and "all sent" in done.stderr
    hours = heard.wait_for("hourly", 6)
    assert [(each["time"][11:16], each["pm25"]) for each in hours] == [
        *[("00:30", 10.1), ("01:30", 5334.52), ("04:30", 83.22)],
        *[("05:30", None), ("07:30", 53.22), ("08:30", 53.22)],
    ]
    assert hours[2]["humidity"] is None and "missing_channel" in hours[2]["flags"]
    assert all("simulated" in each["flags"] and each["raw"]["pm10"] is None for each in hours)
    until(lambda: heard.texts("status")[-1] == "offline")
    last_health = heard.payloads("health")[-1]
    assert (last_health["queued_hours"], last_health["record"]["hours"]) == (0, 6)
    assert all("-simulated/" in each.topic for each in heard.messages)
    assert not (command.state_dir / "record.sqlite").exists()


@pytest.mark.parametrize(
    ("parts", "sensor"),
    [
        ("sht4x,sps30", "Sensirion SPS30"),
        ("sen5x", "Sensirion SEN55"),
        ("SEN66", "Sensirion SEN66"),
        ("pms5003, sht85", "Plantower PMS5003/7003"),
    ],
)
@pytest.mark.usefixtures("models_are_probed_once")
def test_a_replay_through_each_sensor_gives_the_table_back(broker, table, tmp_path, parts, sensor):
    heard = broker.subscribe()
    models.calibration(tmp_path / "model.onnx", gain=1)
    replay(Config(state_dir=tmp_path, mqtt=MqttSettings(broker.url)), "test", table, parts)
    hours = heard.wait_for("hourly", 6)
    assert [each["pm25"] for each in hours] == pytest.approx(
        [10.1, 5334.52, 83.22, None, 53.22, 53.22], abs=0.03
    )
    assert [each["humidity"] for each in hours] == [50, 100, None, 50, 50, 50]
    assert {each["sensor"] for each in hours} == {sensor}
    health = heard.wait_for("health")[-1]
    assert (health["particle_sensor"]["name"], health["problems"]) == (sensor, {})
    assert health["sps30"] == health["particle_sensor"] and health["sht85"]["status"] == "ok"


@pytest.mark.parametrize("parts", ["sht4x", "sps30,sen66", "sps30,sht85,sht4x", "sds011"])
def test_parts_that_make_no_node_are_refused(parts):
    with pytest.raises(TyndallError, match="must name one of sps30"):
        Parts.parse(parts)


def test_hours_stay_queued_without_a_broker_and_export_gives_them_back(
    command, broker, table, tmp_path
):
    nobody = f"mqtt://127.0.0.1:{free_port()}"
    for queued in (6, 12):
        done = command("run", "--replay", table, "--broker", nobody)
        assert done.returncode == 0 and f"{queued} queued" in done.stderr
    assert "6 simulated hours" in command("export", "--out", tmp_path / "out.csv").stderr
    exported, original = read_hours(tmp_path / "out.csv"), read_hours(table)
    assert exported == {at: pytest.approx(means, abs=0.005) for at, means in original.items()}
    sensors = {(row["sensor"], row["serial_number"]) for row in rows(tmp_path / "out.csv")}
    assert sensors == {("Sensirion SPS30", "SIMULATED0000001")}
    heard = broker.subscribe()
    command.start("--simulate", "--broker", broker.url)
    assert len(heard.wait_for("hourly", 12)) == 12


def test_a_replay_with_a_bad_model_stops_before_it_records(command, broker, table):
    line = command.refuses("run", "--replay", table, "--model", table, "--broker", broker.url)
    assert "not a readable ONNX model" in line and not command.state_dir.exists()


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", " , ").replace("pm25", "PM25") + ",,,,\n\n",
        lambda text: text.replace("T", " ").replace("Z", "+00:00"),
        lambda text: "\n".join([text.split()[0], *reversed(text.split()[1:]), text.split()[1]]),
    ],
)
def test_a_table_saved_another_way_reads_the_same(table, change):
    expected = read_hours(table)
    table.write_bytes(change(TABLE).encode())
    assert read_hours(table) == expected


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("pm25", "dust", "no column named pm25"),
        ("reference", "pm25", "two columns named pm25"),
        (",", ";", "no column named time"),
        ("5281.6", "5281,6", "row 3: it has more cells"),
        ("5281.6", "-999", "row 3: pm25 is -999"),
        ("5281.6", "n/a", "row 3: pm25 is 'n/a'"),
        ("01:30", "01:45", "row 3: .* not on the table's hours"),
        ("01:30", "00:30", "row 3: .* twice"),
        ("2024-06-01T00:30:00Z", "01/06/2024 00:30", "row 2: .* not a time"),
    ],
)
def test_a_table_that_cannot_be_trusted_is_refused(table, old, new, cause):
    table.write_text(TABLE.replace(old, new))
    with pytest.raises(TyndallError, match=cause):
        read_hours(table)


def test_export_works_beside_a_running_node_in_hours_minutes_and_half_past(station, tmp_path):
    site, out = station().start().run(hours=3), tmp_path / "out.csv"
    export(site.config.state_dir, out)
    assert [(row["time"], row["pm25"], row["flags"]) for row in rows(out)] == [
        (stamp(NOON + hour * HOUR), f"{10 + hour}.0", "") for hour in range(3)
    ]
    export(site.config.state_dir, out, minutes=True)
    assert sum(bool(row["pm25"]) for row in rows(out)) == 180
    export(site.config.state_dir, out, hour_start=30)
    assert [(row["time"][11:16], row["pm25"]) for row in rows(out)] == [
        ("12:30", "10.5"),
        ("13:30", "11.5"),
    ]


def test_unverified_times_stay_out_of_an_export_unless_asked_for(station, tmp_path):
    site, out = station(), tmp_path / "out.csv"
    site.clock.set(0, synchronised=False)
    site.start().run(hours=2)
    with pytest.raises(TyndallError, match="2 with unverified times"):
        export(site.config.state_dir, out)
    assert not out.exists()
    export(site.config.state_dir, out, unverified=True)
    assert [row["flags"] for row in rows(out)] == ["clock_unverified"] * 2


def test_export_gives_what_was_published_for_a_period(station, command, tmp_path):
    site = station(model=models.calibration(tmp_path / "model.onnx")).start().run(hours=3)
    period = ("--from", "2024-06-01T13:00", "--to", "2024-06-01")
    done = command("export", "--published", *period, "--out", tmp_path / "out.csv")
    assert "Wrote 2 hours" in done.stderr
    assert rows(tmp_path / "out.csv")[0] == {
        "time": "2024-06-01T13:00:00Z",
        "pm25": "5.61",
        "pm25_low": "4.48",
        "pm25_high": "6.73",
        "pm25_raw": "11.0",
        "temperature": "20.0",
        "humidity": "50.0",
        "flags": "short_window",
        "sensor": "Sensirion SPS30",
        "serial_number": "SIMULATED0000001",
        "model": site.node.health().model.id,
    }


def test_export_says_why_it_cannot(command, station, tmp_path):
    assert "no record" in command.refuses("export", "--out", tmp_path / "out.csv")
    station().start().run(hours=1)
    assert "overwrite" in command.refuses("export", "--out", command.state_dir / "record.sqlite")
    assert "cannot write" in command.refuses("export", "--out", tmp_path)
