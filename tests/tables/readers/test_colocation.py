"""Several files, several units, and the two clocks."""

import numpy as np
import pandas as pd
import pytest

from tyndall_shared.errors import TyndallError
from tyndall_tables.readers.alignment import check_clocks
from tyndall_tables.readers.colocation import read_colocation
from tyndall_tables.readers.options import ReadOptions
from tyndall_tables.readers.tables import read_hourly, read_series, read_stations

AS_IS = ReadOptions()


def site(days=20, seed=0, noise=0.05, start="2024-05-01"):
    rng = np.random.default_rng(seed)
    hours = pd.date_range(start, periods=24 * days, freq="h", tz="UTC", name="time", unit="us")
    air = 15 * np.exp(2 * pd.Series(rng.normal(size=len(hours)), hours).ewm(alpha=0.1).mean())
    sensor = 1.4 * air * np.exp(rng.normal(0, noise, len(hours)))
    return pd.DataFrame({"pm25": sensor, "temperature": 15.0, "reference": air}).round(2)


@pytest.fixture
def pair(save, said):
    def pair(sensors, references=(), *, sensor=AS_IS, insist=False, **reference):
        paths = [save(table.to_csv(), name) for name, table in sensors.items()]
        monitors = [save(table.to_csv(), f"monitor{n}.csv") for n, table in enumerate(references)]
        options = ReadOptions(**reference)
        return read_colocation(paths, monitors, sensor, options, insist=insist, log=said.append)

    return pair


def download(table, zone="UTC", hours=0):
    local = table["reference"].tz_convert(zone).tz_localize(None)
    return local.shift(hours, freq="h").rename("PM2.5").rename_axis("Date")


def test_a_reference_in_another_zone_and_stamped_at_the_end(pair):
    table = site()
    sensor, monitor = table.drop(columns="reference"), download(table, "Etc/GMT-1", 1)
    units = pair(
        {"porch.csv": sensor}, [monitor[:99], monitor[90:400]], timezone="UTC+1", stamp="end"
    )
    table.loc[table.index[400:], "reference"] = np.nan
    pd.testing.assert_frame_equal(units["porch"], table, check_freq=False)


def test_a_slip_is_reported_with_the_options_that_fix_it(pair, said):
    table = site()
    files = {"porch.csv": table[["pm25"]]}, [download(table, "Etc/GMT-1", 1)]
    fix = r"2 hours later.*--reference-timezone UTC\+1 --reference-stamp end.*--insist"
    with pytest.raises(TyndallError, match=fix):
        pair(*files, timezone="UTC", stamp="start")
    assert "porch" in pair(*files, timezone="UTC", stamp="start", insist=True)
    assert "because of --insist" in said[-1]


def test_a_slip_within_one_table_is_fixed_by_a_shift(pair):
    table = site()
    slipped = {"porch.csv": table.assign(reference=table["reference"].shift(1))}
    with pytest.raises(TyndallError, match=r"1 hour later.*--reference-shift -1"):
        pair(slipped)
    assert pair(slipped, shift=-1)["porch"]["reference"][:-1].equals(table["reference"][:-1])


@pytest.mark.parametrize("hours", [-13, -1, 1, 6, 24])
def test_the_size_of_a_slip_is_found(hours):
    table = site()
    with pytest.raises(
        TyndallError, match=f"{abs(hours)} hours? {'later' if hours > 0 else 'earl'}"
    ):
        check_clocks(table.assign(reference=table["reference"].shift(hours)))


def test_weak_evidence_stops_nothing():
    tables = [site(seed=seed, noise=noise) for seed in range(10) for noise in (0.1, 3)]
    cycle = np.arange(480) * 2 * np.pi / 24
    tables.append(site().assign(pm25=20 + np.sin(cycle), reference=20 + np.cos(cycle)))
    tables += [site(days=1), site().assign(reference=5.0), site().assign(reference=np.nan)]
    assert [check_clocks(table) for table in tables] == [None] * len(tables)


def test_a_month_with_a_slip_of_its_own_is_pointed_out(pair, said):
    table = site(days=92)
    table.loc["2024-07", "reference"] = table["reference"].shift(1)
    pair({"porch.csv": table})
    assert "2024-07 (+1 h)" in said[-1]


def test_minutes_are_averaged_over_the_hours_of_an_indian_reference(pair):
    table = site(days=2, start="2024-05-01 18:30")
    minutes = table[["pm25"]].asfreq("min").ffill()
    monitor = download(table, "Asia/Kolkata")
    paired = pair({"roof.csv": minutes}, [monitor], timezone="Asia/Kolkata")["roof"]
    pd.testing.assert_frame_equal(paired, table[["pm25", "reference"]][:-1], check_freq=False)
    with pytest.raises(TyndallError, match="finer rows"):
        pair({"roof.csv": site(days=3)}, [monitor], timezone="Asia/Kolkata")


def test_files_are_sorted_into_units(pair):
    one = site()
    two = one.assign(pm25=one["pm25"] * 1.1)
    files = {"east-1.csv": one[:250], "west-1.csv": two[:250], "west-2.csv": two[250:]}
    files |= {"east-2.csv": one[240:], "weather.csv": pd.DataFrame({"humidity": 60.0}, one.index)}
    units = pair(files)
    assert list(units) == ["east-1", "west-1"]
    for unit, table in zip(units.values(), (one, two), strict=True):
        assert unit["pm25"].tolist() == pytest.approx(table["pm25"].tolist())
        assert (unit["humidity"] == 60).all()


def test_two_units_are_not_one_series(save):
    paths = [save(site(seed=seed).to_csv(), f"{seed}.csv") for seed in (1, 2)]
    with pytest.raises(TyndallError, match="different pm25 for the same hours"):
        read_hourly(paths, AS_IS, len)


def test_the_reference_may_be_any_column_of_the_sensors_file(pair):
    table = site().rename(columns={"reference": "BAM"})
    assert pair({"a.csv": table}, column="BAM")["a"]["reference"].tolist() == table["BAM"].tolist()
    with pytest.raises(TyndallError, match="--reference"):
        pair({"a.csv": table})


def test_errors_name_the_options_of_their_own_side(pair):
    with pytest.raises(TyndallError, match=r"monitor0.*--reference-timezone"):
        pair({"a.csv": site()}, [download(site())])
    with pytest.raises(TyndallError, match=r"a\.csv.* --timezone"):
        pair({"a.csv": site().tz_localize(None)}, [site()])


def test_periods_that_do_not_meet_are_named(pair):
    with pytest.raises(TyndallError, match=r"2024-05-01.*2023-05-01.*no hour in common"):
        pair({"a.csv": site()}, [site(start="2023-05-01")])


def test_a_calibration_does_not_go_without_a_doubtful_channel(pair):
    table = site().rename(columns={"temperature": "temp_a"}).assign(temp_b=16.0)
    with pytest.raises(TyndallError, match="--temperature-column"):
        pair({"a.csv": table})
    chosen = pair({"a.csv": table}, sensor=ReadOptions(temperature_column="temp_b"))
    assert (chosen["a"]["temperature"] == 16).all()


def test_a_forecast_takes_the_calibrated_value_and_a_calibration_the_raw(save):
    path = save(["time,pm25,pm25_low,pm25_raw,flags", "2024-05-01T00:00:00Z,5,3,9,out_of_range"])
    assert read_hourly([path], AS_IS, len)["pm25"].tolist() == [9]
    for options in (AS_IS, ReadOptions(column="pm25")):
        assert read_series([path], options, len).tolist() == [5]


@pytest.mark.parametrize(
    ("column", "name", "value"),
    [(None, "pm25", 1), ("pm25", "pm25", 1), ("pm10", "pm10", 2), ("NO2 (ppb)", "NO2 (ppb)", 3)],
)
def test_a_series_is_named_by_its_channel(column, name, value, save):
    path = save(["Date,PM2.5 (ug/m3),PM 10,NO2 (ppb)", "2024-05-01T00:00Z,1,2,3"])
    series = read_series([path], ReadOptions(column=column), len)
    assert (series.name, series.tolist()) == (name, [value])


def test_stations_come_and_go_between_years(save):
    paths = [
        save(["FECHA,HORA,MER,TLA", "31/12/2020,23,1,-99", "31/12/2020,24,2,5"], "2020.csv"),
        save(["FECHA;HORA;PED;MER", "01/01/2021;1;7;3", "01/01/2021;2;8;4", ";;;"], "2021.csv"),
    ]
    table = read_stations(paths, AS_IS, len)
    assert table.count().to_dict() == {"MER": 4, "TLA": 1, "PED": 2}
    assert table.index[0] == pd.Timestamp("2021-01-01T04:00Z")
    assert read_series(paths, ReadOptions(column="PED"), len).tolist() == [7, 8]


def test_advice_names_only_options_that_can_apply(pair):
    table = site()
    late = table["reference"].shift(1).dropna()
    both_ends = pd.DataFrame({"End": late.index + pd.Timedelta(hours=1), "PM2.5": late})
    with pytest.raises(TyndallError, match=r"give --reference-shift -1 .*standard time"):
        pair({"a.csv": table[["pm25"]]}, [both_ends.rename_axis("Start")])
    local = table["pm25"].tz_convert("Etc/GMT-1").tz_localize(None).rename("PM2.5")[5:]
    with pytest.raises(TyndallError, match=r" --timezone UTC\+1 ") as refusal:
        pair({"a.csv": local}, [table[["reference"]]], sensor=ReadOptions(timezone="Europe/Rome"))
    assert "--reference-timezone" not in str(refusal.value)


@pytest.fixture
def days(save):
    """Six weeks of a monitor's downloads, one for each day, and a sensor's file."""
    table = site(days=42)
    monitor = download(table)
    paths = [
        save(day.to_csv(), f"data/{date}.XLS") for date, day in monitor.groupby(monitor.index.date)
    ]
    return save(table[["pm25"]].to_csv(), "porch.csv"), paths


@pytest.mark.parametrize("given", ["data", "data/*.XLS"])
def test_many_alike_files_are_taken_by_folder_or_pattern_and_summed_up(given, days, tmp_path, said):
    options = ReadOptions(timezone="UTC")
    units = read_colocation(
        [days[0]], [tmp_path / given], AS_IS, options, insist=False, log=said.append
    )
    assert units["porch"]["reference"].count() == 1008
    lines = "\n".join(said).splitlines()
    assert lines[0].startswith("Read 42 files") and "1,008 rows" in lines[3]
    assert len(lines) < 12


def test_a_pattern_that_the_shell_has_spread_over_the_sensors_is_refused(days):
    sensor, (first, *rest) = days
    with pytest.raises(TyndallError, match=r"and 40 more would be read as a sensor's.*\*\.XLS'"):
        read_colocation([sensor, *rest], [first], AS_IS, AS_IS, insist=False, log=len)


def test_files_that_could_belong_to_either_unit_are_asked_about(pair):
    one = site()
    files = {"a.csv": one[:250], "b.csv": one[:250] * 2, "c.csv": one[250:]}
    with pytest.raises(TyndallError, match=r"c\.csv could belong with .*a\.csv or with .*b\.csv"):
        pair(files)
