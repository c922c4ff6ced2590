"""The real drivers against simulated sensors that fail in the ways that real ones do."""

import logging

import pytest

from tests.device.station import NOON, quiet_air
from tyndall_device.config import Config, Sps30Settings
from tyndall_device.faults import problems_of
from tyndall_device.sensors import buses
from tyndall_device.sensors.diagnosis import diagnose
from tyndall_device.sensors.sampler import Sampler
from tyndall_device.simulation.clock import SimulatedClock
from tyndall_device.simulation.faults import Fault
from tyndall_device.simulation.rig import Rig
from tyndall_device.simulation.sps30 import ChipMode


class Bench:
    def __init__(self, interface):
        self.clock, self.pm25 = SimulatedClock(NOON), 10.0
        self.rig = Rig(quiet_air(lambda _: self.pm25), self.clock.true, self.clock.sleep)
        self.sps30, self.sht85 = self.rig.sps30, self.rig.sht85
        config = Config(sps30=Sps30Settings(interface))
        self.sampler = Sampler(config, self.rig.buses, self.clock.uptime)

    def run(self, seconds, channel="pm25"):
        """The values of `channel` that come through in so many seconds."""
        self.samples = []
        for _ in range(seconds):
            self.samples.append(self.sampler.read())
            self.clock.true_s = self.clock.true_s // 1 + 1
        return [round(sample[channel], 1) for sample in self.samples if channel in sample]

    @property
    def problem(self):
        return self.sampler.sps30.fault.problem


@pytest.fixture(params=["uart", "i2c"])
def bench(request, caplog):
    caplog.set_level(logging.INFO)
    built = Bench(request.param)
    yield built
    built.sampler.close()
    built.rig.close()
    assert built.sht85.stretches == 0


on_uart = pytest.mark.parametrize("bench", ["uart"], indirect=True)
on_i2c = pytest.mark.parametrize("bench", ["i2c"], indirect=True)


@pytest.mark.parametrize(
    ("mode", "floats"),
    [
        (ChipMode.IDLE, True),
        (ChipMode.MEASURING, True),
        (ChipMode.MEASURING, False),
        (ChipMode.ASLEEP, True),
    ],
)
def test_any_starting_mode_gives_right_values_after_the_warm_up(bench, mode, floats):
    bench.sps30.mode, bench.sps30.floats = mode, floats
    assert bench.run(30) == []
    assert bench.sampler.sps30.status == "starting"
    assert set(bench.run(20)) == {10}
    assert bench.samples[-1]["humidity"] == pytest.approx(50, abs=0.01)


@on_i2c
def test_commands_in_the_wrong_mode_may_also_be_ignored(bench):
    bench.rig.sps30_i2c.nacks_in_wrong_mode = False
    assert set(bench.run(40)) == {10}


@pytest.mark.parametrize(
    ("fault", "remedy"),
    [
        (Fault.UNPLUGGED, "check"),
        (Fault.FAN_STOPPED, "fan has stopped"),
        (Fault.LASER, "laser"),
        (Fault.ABSURD, "impossible"),
        (Fault.NOT_A_NUMBER, "impossible"),
        (Fault.NEVER_READY, "measures nothing"),
    ],
)
def test_a_fault_is_told_once_yields_nothing_and_passes(bench, fault, remedy, caplog, monkeypatch):
    bench.run(35)
    bench.sps30.faults.add(fault)
    with monkeypatch.context() as patch:
        if fault is Fault.UNPLUGGED:  # No reply will come, however long the node waits.
            patch.setattr(buses, "REPLY_MARGIN_S", -1)
        assert bench.run(20) == []
    assert all("temperature" in sample for sample in bench.samples)
    assert remedy in bench.problem
    bench.sps30.faults.clear()
    assert set(bench.run(50)) == {10}
    assert bench.problem is None
    assert [remedy in line for line in caplog.messages] == [True, False]


@on_i2c
@pytest.mark.parametrize("fault", [Fault.UNPLUGGED, Fault.LASER, Fault.CORRUPT])
def test_a_lasting_fault_neither_floods_the_log_nor_hammers_the_sensor(bench, fault, caplog):
    bench.sps30.faults.add(fault)
    assert bench.run(600) == []
    assert len(caplog.messages) == 1
    assert bench.sps30.resets < 16


@on_i2c
def test_a_loose_wire_cannot_flood_the_log(bench, caplog):
    for _ in range(30):
        bench.sht85.faults ^= {Fault.UNPLUGGED}
        bench.run(25)
    assert len(caplog.messages) == 12


@on_uart
@pytest.mark.parametrize(
    ("fault", "remedy"),
    [(Fault.INTERNAL_ERROR, "cut its power"), (Fault.LOGIN_CONSOLE, "login console")],
)
def test_trouble_on_the_serial_port_is_named(bench, fault, remedy):
    bench.sps30.faults.add(fault)
    assert bench.run(2) == []
    assert remedy in bench.problem
    bench.sps30.faults.clear()
    assert set(bench.run(45)) == {10}


@on_uart
def test_a_port_may_come_late_and_go_again(bench):
    for _ in range(2):
        bench.rig.plug_adapter(False)
        assert bench.run(60) == []
        assert "does not exist" in bench.problem
        bench.rig.plug_adapter(True)
        assert set(bench.run(100)) == {10}


@on_uart
def test_a_second_reader_of_the_port_is_refused(bench):
    bench.run(1)
    with pytest.raises(OSError) as refusal:
        bench.rig.buses.serial("any")
    assert "something else uses" in diagnose(refusal.value, "/dev/serial0", uart=True)


def test_a_pi_5s_debug_connector_is_recognised(tmp_path):
    (tmp_path / "serial0").symlink_to(tmp_path / "ttyAMA10")
    assert "ttyAMA0" in diagnose(buses.ShdlcTimeoutError(), str(tmp_path / "serial0"), uart=True)


def test_missing_permission_names_the_group():
    assert "i2c group" in diagnose(PermissionError(13, "denied"), "/dev/i2c-1", uart=False)


def test_occasional_corruption_is_counted_and_dropped(bench, caplog):
    bench.run(35)
    bench.sps30.faults.add(Fault.NOISY)
    bench.sht85.faults.add(Fault.NOISY)
    values = bench.run(400)
    assert set(values) == {10} and 350 < len(values) < 400
    assert bench.sampler.sps30.bad_reads and bench.sampler.sht85.bad_reads
    assert not bench.sps30.resets and not caplog.messages


def test_a_stuck_sensor_stays_reported_through_restarts(bench):
    bench.run(35)
    bench.sps30.faults.add(Fault.STUCK)
    assert bench.run(245) == [] and "stuck" in bench.problem


@on_i2c
@pytest.mark.parametrize("pm25", [58.0, 2.0])
def test_a_sudden_drop_to_zero_never_counts_and_is_soon_a_fault(bench, pm25):
    bench.pm25 = pm25
    bench.run(40)
    bench.sps30.faults.add(Fault.ZEROS)
    assert bench.run(250) == [] and "stuck at zero" in bench.problem
    bench.sps30.faults.clear()
    assert set(bench.run(100)) == {pm25} and bench.problem is None


@on_i2c
def test_a_drop_to_zero_while_smoke_clears_is_a_fault_too(bench):
    bench.pm25 = 600.0
    bench.run(40)
    bench.pm25 = 58.0
    bench.run(150)
    bench.sps30.faults.add(Fault.ZEROS)
    assert bench.run(130) == [] and "stuck at zero" in bench.problem


@on_i2c
def test_zeros_from_the_first_second_are_withheld_and_later_a_fault(bench):
    bench.sps30.faults.add(Fault.ZEROS)
    assert bench.run(60) == [] and bench.problem is None
    bench.clock.sleep(1800)
    assert bench.run(2) == [] and "stuck at zero" in bench.problem


@on_i2c
def test_air_that_falls_gradually_to_zero_is_data(bench):
    for step in range(30, -1, -1):  # From 60 µg/m³ to none in five minutes.
        bench.pm25 = 2.0 * step
        bench.run(10)
    bench.sps30.faults.add(Fault.ZEROS)
    bench.clock.sleep(6 * 3600)
    assert set(bench.run(5)) == {0} and not problems_of(bench.sampler.faults)
    bench.clock.sleep(18 * 3600)
    assert set(bench.run(5)) == {0} and "filtered" in problems_of(bench.sampler.faults)["SPS30"]


@pytest.mark.parametrize("pm25", [990.0, 5300.0])
def test_smoke_and_fog_are_data(bench, pm25):
    bench.pm25 = pm25
    assert set(bench.run(40)) == {pm25} and bench.problem is None


def test_a_slow_fan_only_warns_and_reserved_bits_mean_nothing(bench):
    bench.sps30.faults.add(Fault.RESERVED_BITS)
    assert bench.run(40) and bench.sampler.sps30.warning.problem is None
    bench.sps30.faults.add(Fault.FAN_SPEED)
    assert len(bench.run(65)) > 55
    assert "wrong speed" in bench.sampler.sps30.warning.problem


@pytest.mark.parametrize("firmware", [(1, 0), (2, 1)])
def test_old_firmware_and_unreadable_serial_numbers_do_no_harm(bench, firmware):
    bench.sps30.firmware = firmware
    bench.sps30.faults.add(Fault.NO_SERIAL_NUMBER)
    bench.sht85.faults.add(Fault.NO_SERIAL_NUMBER)
    assert set(bench.run(70)) == {10}
    assert bench.sampler.sps30.status == bench.sampler.sht85.status == "ok"


@on_uart
def test_old_firmware_still_shows_a_fault_in_its_replies(bench):
    bench.sps30.firmware = (2, 1)
    bench.sps30.faults.add(Fault.LASER)
    assert bench.run(40) == [] and "laser" in bench.problem


def test_a_damaged_version_stays_unknown_until_it_can_be_read(bench):
    bench.sps30.faults.add(Fault.BAD_VERSION)
    assert bench.run(40) and bench.sampler.sps30.sensor.firmware is None
    bench.sps30.faults.clear()
    bench.run(65)
    assert bench.sampler.sps30.sensor.firmware == "2.2"


def test_another_product_at_the_same_address_is_named(bench):
    bench.sps30.product_type = b"SEN55"
    assert bench.run(40) == [] and "'SEN55', not an SPS30" in bench.problem


def test_fan_cleaning_is_a_pause_and_not_a_fault(bench, caplog):
    assert not bench.sampler.clean_fan()
    bench.run(35)
    assert bench.sampler.clean_fan()
    assert bench.run(39) == [] and bench.run(10)
    assert len(bench.sps30.cleanings) == 1 and not caplog.messages


def test_the_sensors_own_weekly_cleaning_is_turned_off(bench):
    bench.run(35)
    bench.clock.sleep(8 * 24 * 3600)
    assert len(bench.run(15)) > 12 and not bench.sps30.cleanings


def test_a_cleaning_that_the_node_did_not_ask_for_is_waited_out_too(bench):
    bench.run(35)
    bench.sps30.clean()
    assert bench.run(39) == [] and bench.run(5)


@on_i2c
def test_a_heater_left_on_is_switched_off_and_waited_out(bench):
    bench.sht85.heater_on = bench.sht85.periodic = True
    assert set(bench.run(80, "temperature")) == {20}


@on_i2c
@pytest.mark.parametrize("fault", [Fault.UNPLUGGED, Fault.ABSURD, Fault.CORRUPT])
def test_particles_are_measured_while_the_sht85_is_down(bench, fault):
    bench.run(35)
    bench.sht85.faults.add(fault)
    assert bench.run(30, "humidity") == [] and all("pm25" in each for each in bench.samples)
    assert bench.sampler.sht85.status == "fault"
    bench.sht85.faults.clear()
    assert set(bench.run(40, "humidity")) == {50}


@on_i2c
def test_a_stuck_sht85_is_noticed(bench):
    bench.sht85.faults.add(Fault.STUCK)
    bench.run(2)
    assert bench.run(5, "humidity") == []
    bench.clock.sleep(300)
    assert bench.run(2, "humidity") == [] and "stuck" in bench.sampler.sht85.fault.problem
