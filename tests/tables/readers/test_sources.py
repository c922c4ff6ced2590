"""What is particular to each sensor's and service's files, with invented values."""

import json

import numpy as np
import pandas as pd
import pytest

from tyndall_shared.errors import TyndallError
from tyndall_tables.provenance import Provenance
from tyndall_tables.readers.options import ReadOptions
from tyndall_tables.readers.tables import read_hourly

START = pd.Timestamp("2024-01-16T09:00Z")
HOUR = pd.Timedelta(hours=1)
UTC = {"timezone": "UTC"}


def every(step, count):
    return pd.date_range(START, periods=count, freq=step)


def sd_card(pairs):
    head = (
        "UTCDateTime,mac_address,firmware_ver,current_temp_f,current_humidity,current_dewpoint_f,"
        "pm2_5_cf_1,pm10_0_cf_1,pm2_5_atm,pm2.5_aqi_cf_1,pm2_5_cf_1_b,pm10_0_cf_1_b,pm2_5_atm_b"
    )
    times = every("2min", len(pairs))
    rows = zip(times, pairs, strict=True)
    return [
        head,
        *(f"{t:%Y/%m/%dT%T}z,2c:3a:e8,7.02,41,50,30,{a},20,1,51,{b},22,1" for t, (a, b) in rows),
    ]


def test_a_purpleairs_two_channels_are_averaged_where_they_agree(read, said):
    table = read(sd_card([(10, 12)] * 27 + [(10, 300)] * 3 + [(10, "")] * 30))
    assert table.iloc[0].to_dict() == pytest.approx(
        {"pm25": 11, "temperature": 5, "humidity": 50, "pm10": 21}
    )
    assert table["pm25"].iloc[1] == 10
    assert "3 where channels A and B disagree" in "".join(said)
    assert (Provenance.of(table).make, Provenance.of(table).serial_numbers) == (
        "purpleair",
        ("2c:3a:e8",),
    )


def test_a_failed_channel_is_refused_and_the_other_can_be_chosen(read):
    lines = sd_card([(30, 0)] * 60)
    with pytest.raises(TyndallError, match=r"A and B disagree.*--column"):
        read(lines)
    assert read(lines, column="pm2_5_cf_1")["pm25"].tolist() == [30, 30]


def test_clean_air_does_not_hide_a_channel_that_is_stuck_at_zero(read):
    with pytest.raises(TyndallError, match="A and B disagree"):
        read(sd_card([(4, 0)] * 100 + [(80, 0)] * 20))
    assert read(sd_card([(2, 2)] * 27 + [(2, 80)] * 3))["pm25"].tolist() == [2]


@pytest.mark.parametrize(
    ("head", "row"),
    [
        (
            "UTCDateTime,mac_address,pm1_0_{0},pm2_5_{0},pm10_0_{0},pm1_0_{1},pm2_5_{1},pm10_0_{1}",
            "{t:%Y/%m/%dT%T}z,2c:3a:e8,60,90,99,40,60,70",
        ),
        (
            "created_at,PM1.0_{0}_ug/m3,PM2.5_{0}_ug/m3,PM10.0_{0}_ug/m3,UptimeMinutes,"
            "PM2.5_{1}_ug/m3",
            "{t:%F %T} UTC,60,90,99,5,60",
        ),
    ],
)
@pytest.mark.parametrize("labels", [("cf_1", "atm"), ("atm", "cf_1")])
def test_purpleairs_cf_1_is_read_even_where_it_is_labelled_atm(head, row, labels, read):
    table = read([head.format(*labels), *(row.format(t=t) for t in every("2min", 30))])
    assert table.to_dict("list") == {"pm25": [90], "pm1": [60], "pm10": [99]}


def test_purpleairs_api_in_any_order_and_as_json(read):
    names = ["time_stamp", "sensor_index", "temperature_a", "pm2.5_atm_a", "pm2.5_atm_b"]
    rows = [[int(t.timestamp()), 4711, 32, 8, 10] for t in every("10min", 12)]
    rows = [rows[n] for n in np.random.default_rng(0).permutation(12)]
    as_csv = [",".join(map(str, row)) for row in (names, *rows)]
    for content in (as_csv, json.dumps({"fields": names, "data": rows})):
        table = read(content)
        assert table.to_numpy().round(9).tolist() == [[9, 0], [9, 0]]
        assert Provenance.of(table).serial_numbers == ("4711",)


def map_download(a, b):
    rows = (f'"{t:%F %T}",,{a},{b}' for t in every("10min", 12))
    return ['"DateTime","Average","Porch A","Porch B"', *rows]


def test_purpleairs_map_may_show_an_index(read):
    assert read(map_download(8.5, 9.5), **UTC)["pm25"].tolist() == [9, 9]
    with pytest.raises(TyndallError, match=r"index.*--unit"):
        read(map_download(51, 53), **UTC)


@pytest.mark.parametrize("name", ["us-epa-pm25-aqi", "temperature-f", "raw-pm10", "pressure"])
def test_the_maps_other_layers_do_not_pass_for_pm25(name, read):
    with pytest.raises(TyndallError, match=r"index|no PM2\.5"):
        read(map_download(51.5, 53), f"{name}.csv", **UTC)


@pytest.mark.parametrize(("name", "value"), [("temperature-f", 41), ("temperature-c", 5)])
def test_the_maps_layers_make_one_table(name, value, read, save, tmp_path):
    for layer, each in {"raw-pm25": 8.5, "humidity": 60, name: value}.items():
        save(map_download(each, each), f"map/{layer}.csv")
    table = read(tmp_path / "map", **UTC)
    assert table.iloc[0].to_dict() == pytest.approx({"pm25": 8.5, "temperature": 5, "humidity": 60})


def test_airgradient_gives_its_raw_values(read):
    dashboard = (
        "Location ID,Sensor ID,Local Date/Time,UTC Date/Time,PM2.5 (μg/m³) raw,"
        "PM2.5 (μg/m³) corrected,Temperature (°C) raw,Temperature (°C) corrected,Humidity (%) raw"
    )
    times = every("5min", 12)
    for lines in (
        [dashboard, *(f"7,ab12,{t + 7 * HOUR:%F %T},{t:%FT%T}.000Z,9,5,20,18,60" for t in times)],
        ["serialno,pm02,atmp,rhum,timestamp", *(f"ab12,9,20,60,{t}" for t in times)],
    ):
        table = read(lines)
        assert (table.index[0], table.to_numpy().tolist()) == (START, [[9, 20, 60]])
        assert (Provenance.of(table).make, Provenance.of(table).serial_numbers) == (
            "airgradient",
            ("ab12",),
        )


def test_a_column_left_unread_is_mentioned(read, said):
    read(["Date,PM2.5,atmp,note", "2024-01-16T09:00Z,9,20,fine"])
    assert "  not read: 'atmp'" in said


def test_home_assistant_holds_each_value_until_the_next(read):
    changes = {"pm25": {0: 4, 150: 10, 240: "unavailable", 300: 6, 420: 7}, "humidity": {0: 80}}
    rows = [
        f"sensor.pm25_meter_{name},{state},{START + pd.Timedelta(minutes=minute):%FT%T}.000Z"
        for name, states in changes.items()
        for minute, state in states.items()
    ]
    table = read(["entity_id,state,last_changed", *rows])
    assert table["pm25"].fillna(-1).tolist() == [4, 4, 7, 10, -1, 6, 6]
    assert table["humidity"].tolist() == [80] * 7


def test_a_device_that_is_named_for_pm25_also_reports_other_things(read):
    states = {"pm10": 30, "pm2_5": 7, "voc": 100, "temperature": 9, "temperature_battery": 40}
    rows = [f"sensor.pm25_meter_{e},{v},{t}" for e, v in states.items() for t in every("h", 2)]
    table = read(["entity_id,state,last_changed", *rows])
    assert table.to_dict("list") == {"pm25": [7], "temperature": [9], "pm10": [30]}


def test_a_value_is_not_held_through_a_day_without_rows(read):
    rows = [
        f"sensor.pm25,{n},{START + hours * HOUR}" for n, hours in enumerate((0, 0.5, 1, 30, 31))
    ]
    assert read(["entity_id,state,last_changed", *rows])["pm25"].tolist() == [0.5, 3]


def test_influxdb_has_its_annotations_and_its_querys_range_ignored(read):
    head = [
        "#group,false,false,true,true,false,false,true",
        "#datatype,string,long,dateTime:RFC3339,dateTime:RFC3339,dateTime:RFC3339,double,string",
        "#default,_result,,,,,,",
        ",result,table,_start,_stop,_time,_value,_field",
    ]
    span = "2024-01-15T23:41:07.1234567Z,2024-01-17T00:00:00Z"
    lines = []
    for field, value in (("humidity", 60), ("pm25", 9)):
        lines += [
            *head,
            *(f",,0,{span},{t:%FT%TZ},{value},{field}" for t in every("10min", 12)),
            "",
        ]
    assert read(lines).to_dict("list") == {"pm25": [9, 9], "humidity": [60, 60]}


@pytest.mark.parametrize("tag", ["_measurement", "room"])
def test_influxdbs_series_are_not_averaged_together(tag, read):
    lines = [f",result,table,_time,_value,_field,{tag}"]
    for n, name in enumerate(("inside", "outside")):
        lines += [
            f",_result,{n},{t + n * HOUR / 60},{n + 5},pm25,{name}" for t in every("10min", 6)
        ]
    with pytest.raises(TyndallError, match="--site"):
        read(lines)
    assert read(lines, site="outside")["pm25"].tolist() == [6]


@pytest.mark.parametrize(("stamp", "starts"), [(None, [0, 1]), ("end", [-1, 0, 1])])
def test_home_assistants_influxdb_has_attributes_units_and_maybe_windows(stamp, starts, read):
    series = ("Yard,friendly_name_str,µg/m³,yard_pm25", "9,value,µg/m³,yard_pm25")
    series += ("41,value,°F,yard_temperature",)
    rows = [f",_result,0,{t},{each}" for each in series for t in every("h", 3)]
    table = read([",result,table,_time,_value,_field,_measurement,entity_id", *rows], stamp=stamp)
    assert list(table.index) == [START + hours * HOUR for hours in starts]
    assert table.iloc[0].to_dict() == pytest.approx({"pm25": 9, "temperature": 5})


def test_statistics_above_the_header_do_not_pass_for_it(read):
    lines = [
        *("Model:,DustTrak II", "Start Date:,01/02/2024", "", "Statistics,Channel:,AEROSOL"),
        *(",Time of Minimum:,10:18:00", ",Date of Minimum:,01/02/2024", ",Maximum:,0.047"),
        *(",Date of Maximum:,01/02/2024", "Calibration,Sensor:,AEROSOL", ",Cal. date,01/16/2023"),
        *("Date,Time,AEROSOL", "MM/dd/yyyy,hh:mm:ss,mg/m^3"),
        *(f"01/02/2024,{t:%T},0.040" for t in every("min", 60)),
    ]
    table = read(lines, column="AEROSOL", **UTC)
    assert table["pm25"].to_dict() == {pd.Timestamp("2024-01-02T09:00Z"): pytest.approx(40)}


def test_a_header_repeated_after_a_restart_loses_no_rows(read):
    rows = [f"{t:%F %R},{n}" for n, t in enumerate(every("h", 14), 1)]
    assert len(read(["Date,PM2.5", *rows[:2], "Date,PM2.5", *rows[2:]], **UTC)) == 14


def test_a_bam_1022_stamps_the_end_and_only_repeats_itself_between_hours(read):
    head = ["BAM 1022 Data Report", "2024-01-20 10:00:00", "ID, 1, W1", ""]
    head.append("Time,ConcRT(ug/m3),ConcHR(ug/m3),AT(C),Status")
    rows = [
        f"{t:%F %T},+00001.0,+{t.hour:05}.0,+009.0,{512 * (t.hour == 11):05}"
        for t in every("15min", 16)
    ]
    table = read(head + rows, **UTC)
    assert table.to_dict() == {"pm25": {START - HOUR: 9, START: 10, START + 2 * HOUR: 12}}


def test_an_e_bam_may_have_the_inlet_for_pm10(read):
    def lines(kind):
        rows = (f"{t:%F %T},0.001,0.009,0,{kind}" for t in every("h", 2))
        return ["Date/Time/GMT,ConcRT(mg/m3),ConcHr(mg/m3),Alarm,Type", *rows]

    assert read(lines("PM 2.5"))["pm25"].to_dict() == {START - HOUR: 9, START: 9}
    for kind in ("PM10", "PM 10"):
        position_only = f"{START:%F %T},,,,"
        with pytest.raises(TyndallError, match=f"'Type' is '{kind}'"):
            read([*lines(kind), position_only])


def test_an_error_code_in_milligrams_is_no_reading(read):
    rows = [f"{t:%F %T},{v}" for t, v in zip(every("h", 3), (0.018, 99.999, 0.985), strict=True)]
    assert read(["Time,Conc (mg/m3)", *rows], **UTC)["pm25"].tolist() == [18]


def test_the_eeas_parquet_is_at_utc_plus_one_unless_told_otherwise(read, tmp_path):
    starts = every("h", 2).tz_localize(None)
    columns = {"Samplingpoint": "S", "Pollutant": 6001, "Start": starts, "End": starts + HOUR}
    path = tmp_path / "eea.parquet"
    pd.DataFrame(columns | {"Value": [9, -999], "Validity": [1, -1]}).to_parquet(path)
    assert read(path)["pm25"].to_dict() == {START - HOUR: 9}
    assert Provenance.of(read(path)).utc_offset_hours is None
    assert read(path, **UTC)["pm25"].to_dict() == {START: 9}


@pytest.mark.parametrize(
    ("head", "row"),
    [
        (
            [
                '"AQSID","SiteName","Status","ValidDate","ValidTime","PM25_AQI","PM25_Measured","PM25"'
            ],
            '"{site}","X","Active","{t:%m/%d/%Y}","{t:%R}","50","1","{value}"',
        ),
        (
            [],
            "{t:%m/%d/%y|%R}|{site}|X|-6|OZONE|PPB|40|An agency\n"
            "{t:%m/%d/%y|%R}|{site}|X|-6|PM2.5|UG/M3|{value}|An agency",
        ),
    ],
)
def test_airnows_files_of_one_hour_each_are_in_utc(head, row, save, tmp_path):
    for t in every("h", 3):
        sites = ("011", "022") if t.hour != 10 else ("011",)
        save(
            [*head, *(row.format(site=s, t=t, value=t.hour + int(s)) for s in sites)],
            f"a/{t.hour}.dat",
        )
    table = read_hourly([tmp_path / "a"], ReadOptions(site="022"), len)
    assert table["pm25"].to_dict() == {START: 31, START + 2 * HOUR: 33}


def test_polands_archive_names_its_stations_above_the_header(read):
    head = ["Nr,1,2", "Kod stacji,XxA,XxB", "Wskaźnik,PM2.5,PM2.5", "Jednostka,ug/m3,ug/m3"]
    lines = [*head, "Kod stanowiska,XxA-PM2.5-1g,XxB-PM2.5-1g", "2024-01-16 11:00:00,1,2"]
    assert read(lines, column="XxB")["pm25"].to_dict() == {START: 2}


def test_sensirions_files_tell_the_make_and_serial_number(read):
    head = "Epoch_UTC\tLocal_Date_Time\tMassConc_2p5_SPS3x_0A1B"
    table = read([head, *(f"{t.timestamp()}\t{t:%FT%T}+00:00\t5" for t in every("min", 60))])
    assert (Provenance.of(table).make, Provenance.of(table).serial_numbers) == (
        "sensirion",
        ("0A1B",),
    )


def test_any_logger_may_call_its_columns_time_and_pm25(read):
    def lines(*cells):
        rows = zip(every("h", len(cells)), cells, strict=True)
        return ["time,pm25,temperature", *(f"{t:%FT%TZ},{cell}" for t, cell in rows)]

    table = read(lines("9,71", "999,72", "999,71", "8,70"))
    assert table.to_dict("list") == {"pm25": [9, 8]}
    with pytest.raises(TyndallError, match="--unit"):
        read(lines("0.012,5", "0.014,5", "0.009,5"))


def test_openaqs_older_downloads_are_hour_ending_too(read):
    rows = (f"Park,Pune,IN,{t:%FT%TZ},{t:%FT%TZ},pm25,7,µg/m³" for t in every("h", 2))
    table = read(["location,city,country,utc,local,parameter,value,unit", *rows])
    assert table["pm25"].to_dict() == {START - HOUR: 7, START: 7}
