"""Numbers, units, missing codes and flags."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tyndall_shared.errors import TyndallError
from tyndall_tables.readers.names import channel_of
from tyndall_tables.readers.options import ReadOptions
from tyndall_tables.readers.tables import read_hourly, read_stations


def hourly(header, cells, separator=","):
    hours = pd.date_range("2024-03-14", periods=len(cells), freq="h")
    rows = (f"{hour:%FT%TZ}{separator}{cell}" for hour, cell in zip(hours, cells, strict=True))
    return [header, *rows]


@pytest.mark.parametrize(
    "name",
    [
        *("PM2.5", "pm25", "PM 2,5", "PM₂.₅", "pm2_5", "pm2p5", "PM-2.5 (µg/m³)", "MP2,5", "pm02"),
        *("PM25_Avg", "mc_2p5", "Particulate matter < 2.5 µm", "PM2.5 1 min", "sps30_pm2.5"),
        *("PM2.5 1-hour mean", "초미세먼지", "pm2_5ConcMass", "PM2.5 (Ref.eq)"),
    ],
)
def test_spellings_of_pm25(name):
    assert channel_of(name) == "pm25"


@pytest.mark.parametrize(
    "name",
    [
        *(
            "PM2.5 NowCast",
            "pm25_aqi",
            "PM2.5 24h",
            "PM2.5 rolling mean",
            "PM2.5 Index",
            "PM25_24HR",
        ),
        *("PM2.5 status", "pm25_max", "PM10-2.5", "PM2.5 8-hour", "pm25_count", "Dew point temp"),
        *("Daily Mean PM2.5 Concentration", "CPU temperature", "absolute humidity", "rpm"),
        *("PM-2.5 reference MC", "PM-2.5 base MC", "PM-2.5 TEOM filter load", "opc_rh"),
    ],
)
def test_names_that_are_no_hourly_channel(name):
    assert channel_of(name) is None


@pytest.mark.parametrize(
    ("name", "channel"),
    [
        *(("PM1.0", "pm1"), ("PM10.0", "pm10"), ("MassConc_10p", "pm10"), ("NumbConc_0p5", "n05")),
        *(("AirTemp_C", "temperature"), ("T (°C)", "temperature"), ("RH%", "humidity")),
        ("AirTC_Avg", "temperature"),
    ],
)
def test_other_channels(name, channel):
    assert channel_of(name) == channel


@pytest.mark.parametrize(
    "cell", ["", "NA", "n/a", "None", "-", "#N/A", "#DIV/0!", "NaN", "inf", "-999", "-99", "9999"]
)
def test_a_missing_value_is_never_a_number(cell, read):
    assert read(hourly("Date,PM2.5", [4, cell, -2, cell]))["pm25"].tolist() == [4, -2]


def test_a_code_is_a_reading_where_others_are_as_high(read):
    assert read(hourly("Date,PM2.5", [20, 985, 985, 30]))["pm25"].tolist() == [20, 30]
    assert len(read(hourly("Date,PM2.5", [20, 900, 985, 1100]))) == 4
    assert read(hourly("time,pm25", [20, 985, 999, 5281]))["pm25"].tolist() == [20, 985, 999, 5281]


def test_a_saturated_sensors_top_value_is_no_code(read):
    smoke = [300, 900, *[999.9] * 5, 950, 200]
    assert read(hourly("Date,PM2.5", [*smoke, 999.9, 20]))["pm25"].tolist() == [*smoke, 20]


def test_minus_one_is_a_code_unless_noise_leads_there(read, said):
    assert read(hourly("Date,PM2.5", [80, -1, -1, 90, 1]))["pm25"].tolist() == [80, 90, 1]
    assert "2 with the code -1" in "".join(said)
    noise = [3, 1, -1, 0, -1, -2, 4]
    assert read(hourly("Date,PM2.5", noise))["pm25"].tolist() == noise


def test_more_missing_codes_can_be_given(read):
    table = read(hourly("Date,PM2.5", [4, -1, "kaputt", "kaputt", 5]), missing="-1,kaputt")
    assert table["pm25"].tolist() == [4, 5]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["12,5", "1.234,5", "1.234", "7"], [12.5, 1234.5, 1234, 7]),
        (["12.5", "1,234.5", "1,234", "7"], [12.5, 1234.5, 1234, 7]),
        (["12,345", "9,876", "3"], [12.345, 9.876, 3]),
        (["1 234,5", "−2,5", "1,5e1"], [1234.5, -2.5, 15]),
        (["1.234", "12.345"], [1.234, 12.345]),
    ],
)
def test_decimal_marks(cells, expected, read):
    assert read(hourly("Date;PM2.5", cells, ";"))["pm25"].tolist() == pytest.approx(expected)


@pytest.mark.parametrize(("cell", "decimal"), [("1,234", "point"), ("1.234", "comma")])
def test_a_mark_that_could_be_either_is_asked_about(cell, decimal, read):
    lines = hourly("Date;PM2.5", ["12", cell, "700"], ";")
    with pytest.raises(TyndallError, match="--decimal"):
        read(lines)
    assert read(lines, decimal=decimal)["pm25"].tolist() == [12, 1234, 700]


@given(st.lists(st.integers(100, 60_000), min_size=1, max_size=8), st.sampled_from(".,"))
def test_values_come_back_as_written(tmp_path_factory, hundredths, mark):
    path = tmp_path_factory.mktemp("values") / "data.csv"
    cells = [f"{each / 100:.2f}".replace(".", mark) for each in hundredths]
    path.write_text("\n".join(hourly("Date;PM2.5", cells, ";")))
    table = read_hourly([path], ReadOptions(), len)
    assert table["pm25"].tolist() == [each / 100 for each in hundredths]


def test_one_stray_word_is_dropped_and_counted(read, said):
    assert len(read(hourly("Date,PM2.5", [4, "about 5", 6]))) == 2
    assert "1 not a number" in "".join(said)


def test_a_column_that_a_spreadsheet_turned_into_dates_is_refused(read):
    with pytest.raises(TyndallError, match=r"4 of 44 cells .* not numbers"):
        read(hourly("Date,PM2.5", ["Mrz 77"] * 4 + [28.18] * 40))


def test_units_are_converted_where_the_file_says_so(read):
    table = read(hourly("Date,PM2.5 [mg/m³],PM10 (ug/m3),Temp (°F),RH", ["0.012,20,50,40"]))
    assert table.iloc[0].to_dict() == pytest.approx(
        {"pm25": 12, "temperature": 10, "humidity": 40, "pm10": 20}
    )


def test_mass_without_a_unit_that_looks_like_milligrams_is_asked_about(read):
    lines = hourly("Date,PM2.5", [0.012, 0.02, 0.007])
    with pytest.raises(TyndallError, match="--unit"):
        read(lines)
    assert read(lines, unit="mg/m3")["pm25"].tolist() == pytest.approx([12, 20, 7])


@pytest.mark.parametrize(("value", "unit"), [(68, "F"), (293.15, "K")])
def test_a_temperature_that_cannot_be_celsius_is_left_out(value, unit, read, said):
    lines = hourly("Date,PM2.5,temp", [f"5,{value}"] * 3)
    assert "temperature" not in read(lines)
    assert "--temperature-unit" in "".join(said)
    assert read(lines, temperature_unit=unit)["temperature"].tolist() == pytest.approx([20] * 3)


@pytest.mark.parametrize(("humidity", "is_read"), [(85, False), (45, True), (100, True)])
def test_a_damp_winter_in_fahrenheit_is_no_heat_wave(humidity, is_read, read):
    table = read(hourly("Date,PM2.5,temp,RH", [f"5,{value},{humidity}" for value in (36, 41, 44)]))
    assert ("temperature" in table) == is_read


@pytest.mark.parametrize("files", [[[35] * 6 + [68] * 3], [[35] * 6, [68] * 3]])
def test_a_summer_in_fahrenheit_puts_the_winter_in_doubt_too(files, read, said, save, tmp_path):
    head, *rows = hourly("Date,PM2.5,temp", [f"5,{value}" for file in files for value in file])
    for number, file in enumerate(files):
        save([head, *rows[6 * number :][: len(file)]], f"year/{number}.csv")
    assert "temperature" not in read(tmp_path / "year")
    assert "--temperature-unit" in "".join(said)


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        *(("Status", "0", "16"), ("valid", "1", "0"), ("is_valid", "TRUE", "FALSE")),
        *(("qc_passed", "true", "false"), ("QC pass", "1", "0"), ("Flag", "false", "true")),
        *(
            ("QC", "V", "X"),
            ("PM2.5 flag", "", "M"),
            ("error", "0", "1"),
            ("Flag", "ok", "suspect"),
        ),
    ],
)
def test_flags_void_their_rows(name, good, bad, read, said):
    table = read(hourly(f"Date,PM2.5,{name}", [f"5,{good}"] * 5 + [f"500,{bad}"]))
    assert table["pm25"].tolist() == [5] * 5
    assert f"1 flagged '{bad}'" in "".join(said)


@pytest.mark.parametrize("name", ["NO2 status", "Wifi status"])
def test_flags_of_other_things_void_nothing(name, read):
    assert len(read(hourly(f"Date,PM2.5,{name}", ["5,ok", "6,error"]))) == 2


def test_a_grade_of_the_air_voids_nothing(read):
    assert len(read(hourly("Date,PM2.5,Status", ["5,Good"] * 5 + ["60,Unhealthy"]))) == 6


@pytest.mark.parametrize("name", ["QC", "Status"])
@pytest.mark.parametrize(("good", "bad"), [("1", "0"), ("true", "false"), ("No", "Yes")])
def test_unknown_codes_on_most_rows_are_asked_about(name, good, bad, read):
    lines = hourly(f"Date,PM2.5,{name}", [f"5,{good}", f"6,{good}", f"7,{good}", f"500,{bad}"])
    with pytest.raises(TyndallError, match="--valid"):
        read(lines)
    assert read(lines, valid=good)["pm25"].tolist() == [5, 6, 7]


@pytest.mark.parametrize(("good", "bad"), [("1", "0"), ("0", "16")])
def test_valid_also_voids_a_file_that_has_no_good_row(good, bad, read, save, tmp_path):
    head, *rows = hourly("Date,PM2.5,QC", [f"5,{good}"] * 2 + [f"500,{bad}"] * 2)
    save([head, *rows[:2]], "days/1.csv"), save([head, *rows[2:]], "days/2.csv")
    assert read(tmp_path / "days", valid=good)["pm25"].tolist() == [5, 5]


def test_valid_leaves_another_columns_own_codes_alone(read):
    table = read(hourly("Date,PM2.5,PM2.5 QC,RH,RH status", ["5,1,60,ok"]), valid="1")
    assert table.to_dict("list") == {"pm25": [5], "humidity": [60]}


@pytest.mark.parametrize(
    ("header", "cell", "options", "cause"),
    [
        ("Date,PM2.5 A,PM2.5 B", "1,2", {}, "several columns .* --column"),
        ("Date,PM2.5,PM2.5", "1,2", {}, "'PM2.5 #1', 'PM2.5 #2'"),
        ("Date,PM2.5 NowCast", "1", {}, "NowCast"),
        ("Date,PM2.5,PM2.5 AQI", "1,2", {"column": "PM2.5 AQI"}, "index"),
        ("Date,PM2.5\n,AQI", "1", {}, "index"),
        ("24-hour running mean\nDate,PM2.5", "1", {}, "running mean"),
        ("Date,parameter,value,unit", "pm25,51,AQI", {}, "index"),
        ("Date,parameter,value,duration", "pm25,5,24 HOUR", {}, "not over an hour"),
        ("Date,Ozone", "1", {}, "no PM2.5 column"),
        ("Station: North, PM10\nDate,Value", "1", {}, "no PM2.5 column"),
        ("Inlet: PM10\nDate,Conc(mg/m3),Qtot(m3)", "0.02,0.8", {}, "no PM2.5 column"),
        ("Date,MAGNITUD,Valor", "8,40", {}, "no PM2.5 column among '8'"),
        ("Date,particles 25um", "1", {}, "no PM2.5 column"),
        ("Date,PM2.5", "1", {"column": "MER"}, "no column 'MER'"),
        ("Date,PM2.5", "1", {"humidity_column": "RH"}, "no column 'RH' for --humidity-column"),
        ("Date,PM2.5", "", {}, "no valid PM2.5 value"),
        ("Date,PM2.5,PM10", "12,5,20,5", {}, "more fields than the header"),
    ],
)
def test_what_cannot_be_told_is_refused(header, cell, options, cause, read):
    with pytest.raises(TyndallError, match=cause):
        read(hourly(header, [cell] * 4), **options)


def test_one_of_two_columns_of_one_name_can_be_chosen(read):
    assert read(hourly("Date,PM2.5,PM2.5", ["1,2"]), column="PM2.5 #2")["pm25"].tolist() == [2]


def test_several_sites_are_asked_about(read):
    lines = ["Date,Station,PM2.5", "2024-03-14T00:00Z,North,1", "2024-03-14T01:00Z,South,2"]
    with pytest.raises(TyndallError, match=r"'North', 'South'.*--site"):
        read(lines)
    assert read(lines, site="south")["pm25"].tolist() == [2]


def test_sensors_that_take_turns_in_one_log_are_not_averaged_together(read):
    times = pd.date_range("2024-03-14", periods=60, freq="min", tz="UTC")
    lines = ["Date,Room,PM2.5", *(f"{t},{('in,2', 'out,40')[t.minute % 2]}" for t in times)]
    with pytest.raises(TyndallError, match=r"'Room' is 'in', 'out'.*--site"):
        read(lines)
    assert read(lines, site="in")["pm25"].tolist() == [2]


def test_a_running_mean_is_told_by_its_values(read):
    noise = pd.Series(np.random.default_rng(1).normal(size=2000))
    air = 15 * np.exp(2 * noise.ewm(alpha=0.1).mean())
    assert len(read(hourly("Date,PM2.5", air.round(1).tolist()))) == 2000
    with pytest.raises(TyndallError, match="running 24-hour mean"):
        read(hourly("Date,PM2.5", air.rolling(24, min_periods=1).mean().round(1).tolist()))


def test_a_column_that_the_user_names_is_taken_whatever_its_name_suggests(read, said):
    assert read(hourly("Date,pm25_api", [7]), column="pm25_api")["pm25"].tolist() == [7]
    assert "named like an index" in "".join(said)
    assert len(read(hourly("Date,PM2.5 AQI", [7]), column="PM2.5 AQI", unit="ug/m3")) == 1


def test_a_files_name_does_not_make_its_values_counts(read, said):
    assert read(hourly("Date,Value", [7]), "n01.csv")["pm25"].tolist() == [7]
    assert "note" not in "".join(said)


def test_a_status_that_is_mostly_unknown_is_asked_about_even_beside_zeros(read):
    with pytest.raises(TyndallError, match="--valid"):
        read(hourly("Date,PM2.5,Status", ["50,0"] * 6 + ["5,1"] * 4))


def test_a_temperature_given_in_two_units_is_no_doubt(read):
    table = read(hourly("Date,PM2.5,Temp (F),Temp (C)", ["5,68,20.1"]))
    assert table["temperature"].tolist() == [20.1]


def test_counts_above_a_size_are_not_taken_for_counts_up_to_it(read, save):
    assert list(read(hourly("Date,PM2.5,n0_5,n2_5", ["5,30,36"]))) == ["pm25", "n05", "n25"]
    assert list(read(hourly("Date,PM2.5,n0_5,n2_5", ["5,12,0.1"]))) == ["pm25"]
    stations = save(hourly("time,n1,n10", ["12,3"]))
    assert list(read_stations([stations], ReadOptions(), len)) == ["n1", "n10"]
