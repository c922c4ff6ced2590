"""A clock that is wrong. The air's PM2.5 tells the true hour, so a misplaced value shows."""

import pytest

from tests.device.archive import Archive
from tests.device.station import HOUR, NOON
from tyndall_device.commands.export import export
from tyndall_device.commands.set_time import set_time
from tyndall_shared.errors import TyndallError
from tyndall_shared.hours import stamp

DAY = 24 * HOUR


def true_hours(*hours):
    return [(hour, 10 + hour, True) for hour in hours]


def test_with_no_sync_ever_hours_flow_flagged(station, broker):
    heard = broker.subscribe()
    site = station(broker)
    site.clock.set(-14 * DAY, synchronised=False)
    health = site.start().run(hours=2).node.health()
    assert health.clock == "unverified" and "timedatectl" in health.problems["clock"]
    for payload in heard.wait_for("hourly", 2) + heard.payloads("state"):
        assert "clock_unverified" in payload["flags"]


@pytest.mark.parametrize("error_s", [-3 * DAY - 620, -5, 2 * HOUR + 1210, 400 * DAY])
def test_unverified_hours_are_corrected_once_the_time_is_known(station, error_s):
    site = station()
    site.clock.set(error_s, synchronised=False)
    site.start().run(hours=2, minutes=30)
    assert site.hours() and not any(verified for *_, verified in site.hours())
    site.clock.set(0, synchronised=True)
    assert site.run(minutes=40).hours() == true_hours(0, 1, 2)


def test_corrected_hours_are_sent_again_and_say_so(station, broker):
    heard = broker.subscribe()
    site = station(broker)
    site.clock.set(-DAY, synchronised=False)
    site.start().run(hours=1, minutes=10)
    site.clock.set(0, synchronised=True)
    site.run(minutes=1)
    assert [(each["time"], each["flags"][1:]) for each in heard.wait_for("hourly", 2)] == [
        ("2024-05-31T12:00:00Z", ["clock_unverified"]),
        ("2024-06-01T12:00:00Z", ["time_corrected"]),
    ]


def test_a_boot_behind_the_record_neither_mixes_nor_invents(station):
    site = station().start().run(hours=2)
    site.power_cut(off_s=3 * DAY - 120, error_s=-3 * DAY - 600)
    state = site.run(minutes=5).node.state()
    assert state.pm25_raw == 84 and state.time > "2024-06-01T14:00:00Z"
    site.clock.set(0, synchronised=True)
    assert site.run(minutes=1).node.state().pm25_raw == 84
    assert site.run(hours=1).hours() == true_hours(0, 1, 74)


def test_a_reboot_within_an_hour_keeps_that_hour(station):
    site = station().start().run(minutes=25)
    site.power_cut(off_s=60, error_s=-600).run(minutes=45)
    site.clock.set(0, synchronised=True)
    assert site.run(minutes=1).hours() == true_hours(0)


def test_a_restart_without_a_reboot_can_still_be_corrected(station):
    site = station()
    site.clock.set(-DAY, synchronised=False)
    site.start().run(hours=1, minutes=30).kill()
    site.clock.set(0, synchronised=True)
    assert site.start().run(minutes=30).hours() == true_hours(0, 1)


def test_a_boot_that_was_never_verified_stays_unverified(station):
    site = station()
    site.clock.set(-DAY, synchronised=False)
    site.start().run(hours=1).power_cut(off_s=0, error_s=0, synchronised=True)
    assert site.run(hours=1).hours() == [(-24, 10, False), *true_hours(1)]


@pytest.mark.parametrize("step_s", [-DAY, -90, 90, 3000 * DAY])
@pytest.mark.parametrize("synchronised", [False, True])
def test_a_passing_false_step_leaves_no_trace(station, step_s, synchronised):
    site = station().start().run(minutes=50)
    site.clock.set(step_s, synchronised)
    assert ("clock_unverified" in site.run(minutes=20).node.state().flags) == synchronised
    site.clock.set(0, synchronised=True)
    assert site.run(hours=1).hours() == true_hours(0, 1)
    times = [at for (at,) in site.query("SELECT time FROM minutes ORDER BY id")]
    assert times[1:] == list(range(times[1], times[-1] + 1, 60))


@pytest.mark.parametrize("error_s", [3650 * DAY, -3650 * DAY])
def test_a_lasting_step_is_believed_and_overwrites_nothing(station, error_s):
    site = station()
    site.clock.set(error_s, synchronised=True)
    site.start().run(hours=1)
    site.clock.set(0, synchronised=True)
    first, *later = site.run(hours=2).hours()
    # An hour that proves to lie in the future becomes unverified. One in the past cannot be told.
    assert first == (error_s / HOUR, 10, error_s < 0) and later == true_hours(1, 2)


def test_drift_is_taken_up_without_doubt(station):
    site = station(period_s=1).start().run(seconds=65)
    site.clock.set(-20, synchronised=True)
    assert site.run(seconds=140).node.health().clock == "verified"
    times = site.query("SELECT time FROM minutes WHERE pm25")
    assert [at - NOON for (at,) in times] == [0, 60, 120]


@pytest.mark.parametrize("error_s", [0, -DAY, -DAY - 1200])
def test_a_subscriber_is_told_which_hours_a_corrected_one_replaces(station, broker, error_s):
    archive, site = Archive(broker), station(broker, state_period_s=HOUR)
    archive.connect()
    site.clock.set(error_s, synchronised=False)
    site.start().run(hours=2, minutes=30)
    archive.drain()
    assert archive.hours and all(unverified for _, unverified in archive.hours)
    site.clock.set(0, synchronised=True)
    site.run(minutes=30)
    archive.drain()
    assert archive.hours == {(stamp(NOON + hour * HOUR), False): 10 + hour for hour in range(3)}


def test_an_hour_that_proves_to_lie_in_the_future_is_withdrawn(station, broker):
    heard, site = broker.subscribe(), station(broker, state_period_s=HOUR)
    site.clock.set(DAY, synchronised=True)
    site.start().run(hours=1)
    site.clock.set(0, synchronised=True)
    site.run(minutes=35)
    sent, withdrawn = heard.wait_for("hourly", 2)
    assert "clock_unverified" not in sent["flags"] and "clock_unverified" in withdrawn["flags"]
    assert withdrawn["replaces"] == [sent["time"]] and site.node.health().record.hours == 0


@pytest.fixture
def offline(station):
    """A verified hour, then 13:10 to 15:10 with no network, then a verified time again at 17:00."""
    site = station().start().run(hours=1)
    site.power_cut(off_s=540, error_s=-30 * DAY).run(hours=2)
    site.power_cut(off_s=2 * HOUR - 720, error_s=0, synchronised=True).run(minutes=3).stop()
    return site


@pytest.mark.parametrize("known", [("2024-06-01T15:11+02:00", None), (None, "2024-06-01T15:11Z")])
def test_the_owner_can_give_a_runs_true_start_or_end(offline, tmp_path, known):
    set_time(offline.config, offline.clock, None, *known)
    export(offline.config.state_dir, out := tmp_path / "out.csv", published=True, unverified=True)
    rows = [row.split(",") for row in out.read_text().splitlines()[1:]]
    assert [(row[0][11:16], row[4], row[7]) for row in rows] == [
        ("12:00", "10.0", "uncalibrated"),
        ("13:00", "11.0", "uncalibrated time_corrected"),
        ("14:00", "12.0", "uncalibrated time_corrected"),
    ]
    assert offline.start().run(hours=1).hours() == true_hours(0, 1, 2, 5)


@pytest.mark.parametrize(
    ("run", "start", "cause"),
    [
        (None, "2024-06-01T13:11", "has no zone"),
        (None, "at ten past one", "not a time"),
        (None, "2024-06-01T12:30Z", "after data that ends at 2024-06-01T13:00"),
        (None, "2024-06-01T16:00Z", "before data that begins at 2024-06-01T17:0"),
        (2, "2024-06-01T13:11Z", "from 1 to 1"),
    ],
)
def test_a_true_time_that_cannot_be_right_changes_nothing(offline, run, start, cause):
    with pytest.raises(TyndallError, match=cause):
        set_time(offline.config, offline.clock, run, start, None)
    assert [verified for *_, verified in offline.start().hours()] == [True, False, False]


def test_the_command_lists_runs_and_corrects_one(offline, command):
    assert command("set-time").stdout.splitlines()[1].split()[:2] == ["1", "2.0"]
    assert "now lasts from" in command("set-time", "--start", "2024-06-01T13:11Z").stdout
    assert "No run" in command("set-time").stdout


def test_unverified_minutes_outlast_the_others(station):
    site = station(keep_minutes_days=2)
    site.clock.set(0, synchronised=False)
    site.start().run(minutes=10).power_cut(off_s=0, error_s=0, synchronised=True).run(minutes=10)
    site.query("UPDATE minutes SET id = id + 3000 WHERE id = (SELECT max(id) FROM minutes)")
    site.run(minutes=40)
    assert site.query("SELECT count(*), min(segment) > 0 FROM minutes WHERE id < 99") == [(10, 1)]


def test_a_run_longer_than_minutes_are_kept_loses_no_hour_when_the_time_comes(station):
    site = station(keep_minutes_days=1 / 24)
    site.clock.set(-DAY, synchronised=False)
    site.start().run(hours=15)
    site.clock.set(0, synchronised=True)
    assert site.run(minutes=2).hours() == true_hours(*range(15))
    assert site.query("SELECT count(*) FROM minutes")[0][0] < 70
