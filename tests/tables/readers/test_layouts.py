"""The same two days of invented values, in the layouts of known sources and of unknown ones."""

import gzip
import json
import zipfile
from datetime import time, timedelta

import openpyxl
import pandas as pd
import pytest

from tyndall_tables.provenance import Provenance

HOURS = pd.date_range("2024-03-14", periods=48, freq="h", tz="UTC", unit="us", name="time")
PM25 = pd.Series([7.5 + hour * 37 % 23 for hour in range(48)], HOURS, name="pm25")
HOUR = timedelta(hours=1)
UTC = {"timezone": "UTC"}


def comma(value):
    return str(value).replace(".", ",")


def at(start, hours):
    return start + hours * HOUR


# Name: (lines above the data, the lines for an hour that starts at `t` in UTC, options).
KNOWN = {
    "EPA AQS": (
        "site_number,poc,parameter,date_local,time_local,date_gmt,time_gmt,sample_measurement,"
        "units_of_measure,sample_duration,qualifier,state,date_of_last_change",
        lambda t, v: (
            f"0007,3,PM2.5 - Local Conditions,{at(t, -5):%F,%R},{t:%F,%R},{v},"
            "Micrograms/cubic meter (LC),1 HOUR,IT - Wildfire,Ohio,2024-06-01\n"
            f"0007,1,PM2.5 - Local Conditions,{at(t, -5):%F,%R},{t:%F,%R},3,"
            "Micrograms/cubic meter (LC),24 HOUR,,Ohio,2024-06-01"
        ),
        {},
    ),
    "AirNow": (
        "DateTime_UTC,DateTime_UTC,Param_Name,Param_NowCast_Value,Param_Unit,Param_Value",
        lambda t, v: f"{t.hour},{t:%FT%R},PM2.5,9.9,UG/M3,{v}",
        {},
    ),
    "AirNow-Tech": (
        "Site,Param,Param AQS,Date (UTC),Time (UTC),Date (LST),Time (LST),Offset (LST),"
        "Value,QC Code",
        lambda t, v: (
            f"A,O3,44201,{t:%m/%d/%Y,%R},{at(t, -5):%m/%d/%Y,%R},-05:00,31,0\n"
            f"A,PM2.5-88101,88101,{t:%m/%d/%Y,%R},{at(t, -5):%m/%d/%Y,%R},-05:00,{v},0\n"
            f"A,PM2.5-88101,88101,{at(t, 48):%m/%d/%Y,%R},{at(t, 43):%m/%d/%Y,%R},-05:00,4,9"
        ),
        {},
    ),
    "OpenAQ": (
        "location_id,parameter,value,unit,datetimeUtc,datetimeLocal",
        lambda t, v: f"1,pm25,{v},µg/m³,{at(t, 1):%FT%TZ},{at(t, 6):%FT%T}+05:00",
        {},
    ),
    "Campbell TOA5": (
        '"TOA5","roof","CR1000","17","CR1000.Std.32","CPU:roof.CR1","4711","Hourly"\n'
        '"TIMESTAMP","RECORD","PM25_Avg"\n"TS","RN","ug/m3"\n"","","Avg"',
        lambda t, v: f'"{at(t, 1):%F %T}",{t.day * 24 + t.hour},{v}',
        UTC,
    ),
    "UK-AIR": (
        "Date,time,Ozone,status,unit,PM<sub>2.5</sub> particulate matter (Hourly measured),"
        "status,unit,Volatile PM<sub>2.5</sub> (Hourly measured),status,unit\n ,,,,,,,,,,",
        lambda t, v: f"{t:%d/%m/%Y},{t.hour + 1:02}:00,1,S,mgm-3,{v},P,ugm-3 (BAM),2,P,ugm-3",
        {},
    ),
    "EEA": (
        "SamplingPoint,AirPollutant,AveragingTime,Concentration,DatetimeBegin,DatetimeEnd,Validity",
        lambda t, v: (
            f"S,PM2.5,hour,{v},{at(t, 1):%F %T} +01:00,{at(t, 2):%F %T} +01:00,1\n"
            f"S,PM2.5,hour,0,{at(t, 49):%F %T} +01:00,{at(t, 50):%F %T} +01:00,-1"
        ),
        {},
    ),
    "AirKorea": (
        "datetime,주오염물질,지수,등급,PM10,등급,PM2.5",
        lambda t, v: f"{at(t, 9):%F}:{at(t, 9).hour + 1:02},오존,50,보통,60,보통,{v}",
        {"timezone": "Asia/Seoul"},
    ),
    "RAMA": (
        "FECHA;HORA;MER;TLA",
        lambda t, v: f"{at(t, -6):%d/%m/%Y};{at(t, -6).hour + 1};-99;{v}",
        {"column": "TLA"},
    ),
    "BAM 1020": (
        "Time,Conc(mg/m3),Qtot(m3),AT(C),RH(%),AT(C),E,D,T,",
        lambda t, v: (
            f"{at(t, -7):%m/%d/%y %R}, {v / 1000}, 0.834, 20, 15, 12,0,0,0,\n"
            f"{at(t, 41):%m/%d/%y %R}, {0.985 if t.hour % 2 else 0.01},"
            f" 0, 1, 1, 1,0,{1 - t.hour % 2},0,"
        ),
        {"timezone": "Etc/GMT+8"},
    ),
    "TEOM 1405": (
        "Serial Number,Variant,,,\n1405A1,SingleFDMS,,,\n,,,,\n"
        "Date,Time,tmoStatusCondition_0,tmoTEOMAMC_0,tmoTEOMAMC1Hr_0",
        lambda t, v: "\n".join(
            f"{t:%Y/%-m/%-d,%H}:{6 * n:02}:46,{4 * (n == 3)},{v + 50 * (n == 3)},1"
            for n in range(10)
        ),
        UTC,
    ),
    "Fidas 200": (
        "date\ttime\tcomment\tPM2.5\tPMtot\tstatus flow\tstatus IADS",
        lambda t, v: "\n".join(
            f"{t:%-m/%-d/%Y\t%-I}:{n:02}:00 {t:%p}\t\t{v + (n < 5)}\t70\t0\t{int(n < 5)}"
            for n in range(60)
        ),
        UTC,
    ),
    "Sensor.Community": (
        "sensor_id;sensor_type;location;timestamp;P1;durP1;P2;durP2",
        lambda t, v: "\n".join(
            f"1;SDS011;2;{t + timedelta(seconds=s):%FT%T};50;;{v};" for s in range(5, 3600, 147)
        ),
        {},
    ),
    "Sensirion ControlCenter": (
        "# EdfVersion=4.0\n# Date=2024-03-14T00:00:00\n"
        "Epoch_UTC\tLocal_Date_Time\tMassConc_2p5_SPS3x_0A\tNumbConc_2p5_SPS3x_0A",
        lambda t, v: "\n".join(
            f"{t.timestamp() + s}\t{at(t, -8) + timedelta(seconds=s):%FT%T}-08:00\t{v}\t99"
            for s in range(0, 3600, 30)
        ),
        {},
    ),
}
UNKNOWN = {
    "German, with decimal commas": (
        "Messstation Nord\nExport vom 20.03.2024\n\nDatum;Uhrzeit;Feinstaub PM2,5 [µg/m³];NO2",
        lambda t, v: f"{at(t, 1):%d.%m.%Y};{at(t, 1):%R};{comma(v)};3,5",
        {"timezone": "Europe/Berlin", "stamp": "start"},
    ),
    "French and long, with both ends": (
        "Date de début;Date de fin;nom site;Polluant;valeur;unité de mesure;validité",
        lambda t, v: (
            f"{t:%Y/%m/%d %T};{at(t, 1):%Y/%m/%d %T};Lac;NO2;1;µg-m3;1\n"
            f"{t:%Y/%m/%d %T};{at(t, 1):%Y/%m/%d %T};Lac;PM2.5;{v};µg-m3;1"
        ),
        UTC,
    ),
    "a column for each part": (
        "No,year,month,day,hour,pm2.5,DEWP",
        lambda t, v: f"1,{t.year},{t.month},{t.day},{t.hour},{v},-21",
        UTC,
    ),
    "digits only, to hour 24": (
        "지역,측정일시,PM25",
        lambda t, v: f"서울,{t:%Y%m%d}{t.hour + 1:02},{v}",
        UTC,
    ),
    "military time": (
        "DATE,TIME,PM25_ugm3",
        lambda t, v: f"{t:%Y%m%d},{t.hour * 100},{v}",
        UTC,
    ),
    "periods": (
        "Date,Period,Fine particulate matter",
        lambda t, v: f"{t:%d %b %Y},{t:%R}-{at(t, 1):%R},{v}",
        UTC,
    ),
    "named months and AM": (
        "When,Dust PM 2.5",
        lambda t, v: f'"{t:%a, %B %-d, %Y %-I:%M %p}",{v}',
        UTC,
    ),
    "Unix milliseconds": ("ts,pm_2_5,pm_10", lambda t, v: f"{t.timestamp() * 1000:.0f},{v},9", {}),
    "spreadsheet day numbers": (
        "Date,PM2.5",
        lambda t, v: f"{t.timestamp() / 86400 + 25569:.5f},{v}",
        UTC,
    ),
    "a logger's four header rows": (
        '"LOG","Mast","CR1000"\n"TIMESTAMP","RECORD","PM25_Avg","PM25_Max"\n'
        '"TS","RN","mg/m^3","mg/m^3"\n"","","Avg","Max"',
        lambda t, v: f'"{at(t, 1):%F %T}",{t.hour},{v / 1000},1',
        {"timezone": "UTC", "stamp": "end"},
    ),
    "names above units": (
        ",PM10,PM2.5\nDate Time,µg/m³,µg/m³",
        lambda t, v: f"{t:%d-%b-%y %R},1,{v}",
        UTC,
    ),
    "the zone and stamp in a note": (
        "All times are UTC+2, hour ending\nExported 2024-05-01 10:00\nTime,MP2.5,MP2.5 AQI",
        lambda t, v: f"{at(t, 3):%F %R},{v},51",
        {},
    ),
    "the zone in the header": ("Time (GMT-5),pm2p5", lambda t, v: f"{at(t, -5):%F %R},{v}", {}),
    "the zone after each stamp": (
        "created_at,entry_id,PM2.5_ATM_ug/m3,PM10.0_ATM_ug/m3",
        lambda t, v: f"{t:%F %T} UTC,{t.hour},{v},3",
        {},
    ),
    "standard time in a zone with summer time": (
        "Date (LST),NowCast Conc. PM2.5,Raw Conc. PM2.5,QC Name",
        lambda t, v: f"{at(t, -5):%F %I:%M %p},1,{v},Valid",
        {"timezone": "America/New_York"},
    ),
    "an embassy's monitor": (
        "Site,Parameter,Date (LT),Year,Month,Day,Hour,NowCast Conc.,AQI,AQI Category,Raw Conc.,"
        "Conc. Unit,Duration,QC Name",
        lambda t, v: (
            f"X,PM2.5 - Principal,{t:%F %I:%M %p,%Y,%m,%d,%H},1,2,Good,{v},UG/M3,1 Hr,Valid"
        ),
        UTC,
    ),
    "spaces between columns": ("date  time  pm25", lambda t, v: f" {t:%F  %T}  {v:6}", UTC),
    "a status after each value": (
        "Time,NO2,Flag,PM2.5,Flag",
        lambda t, v: f"{t:%F %R},1,Invalid,{v},OK\n{at(t, 48):%F %R},1,OK,70,Calibration",
        UTC,
    ),
    "the date only once a day": (
        "Date,Hour,PM2.5",
        lambda t, v: f"{t:%F},0,{v}" if t.hour == 0 else f",{t.hour},{v}",
        UTC,
    ),
    "24:00 saved as 00:00": (
        "Date,Time,PM2.5",
        lambda t, v: f"{t:%F},{at(t, 1):%R},{v}",
        UTC,
    ),
    "one of several stations, long": (
        "date,id_station,id_parameter,value",
        lambda t, v: f"{t:%F %R},A,PM2.5,1\n{t:%F %R},B,PM2.5,{v}\n{t:%F %R},B,O3,2",
        {"timezone": "UTC", "site": "B"},
    ),
    "a unit on each row": (
        "time,what,reading,unit",
        lambda t, v: (
            f"{t:%FT%TZ},PM2.5,{v / 1000},mg/m3" if t.hour % 2 else f"{t:%FT%TZ},PM2.5,{v},ug/m3"
        ),
        {},
    ),
    "a unit in each cell": ("Time,PM2.5", lambda t, v: f"{t:%FT%TZ},{v} µg/m³", {}),
    "the pollutant in the title": (
        "Hourly PM2.5\nDate,Riverside",
        lambda t, v: f"{t:%F %R},{v}",
        UTC,
    ),
    "hours as ranges": ("Date,Hour,PM2.5", lambda t, v: f"{t:%F,%H}-{t.hour + 1:02},{v}", UTC),
    "a negative offset set apart": ("Time,PM2.5", lambda t, v: f"{at(t, -5):%F %T} -05:00,{v}", {}),
    "as `date` prints it": ("Time,PM2.5", lambda t, v: f"{t:%a %b %d %T UTC %Y},{v}", {}),
    "sites above columns of one name": (
        "Site Name,,Hill,,Harbour,\nDate,Time,PM2.5,Status,PM2.5,Status",
        lambda t, v: f"{t:%F,%R},1,Invalid,{v},Valid",
        {"timezone": "UTC", "column": "Harbour"},
    ),
    "a day number and an hour, as a spreadsheet shows them": (
        "Date,Hour,Pollutant,Value,Verification",
        lambda t, v: f"{t.timestamp() // 86400 + 25569:.0f},{t.hour:.2E},PM2.5,{v:.3E},1",
        UTC,
    ),
    "Japanese": ("日時,PM2.5(μg/m3)", lambda t, v: f"{t:%Y年%-m月%-d日 %-H時},{v}", UTC),
}
LAYOUTS = KNOWN | UNKNOWN


def lines_of(layout):
    head, row, _ = LAYOUTS[layout]
    return head, [line for start, value in PM25.items() for line in row(start, value).split("\n")]


def assert_is_the_series(table):
    pd.testing.assert_series_equal(table["pm25"].dropna(), PM25, check_freq=False)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_hours(layout, read, said):
    head, rows = lines_of(layout)
    assert_is_the_series(read([head, *rows], **LAYOUTS[layout][2]))
    assert said[0].endswith(f"({layout})" if layout in KNOWN else "data.csv")


@pytest.mark.parametrize("layout", sorted(LAYOUTS.keys() - {"the date only once a day"}))
def test_newest_first_with_windows_line_ends_and_a_summary(layout, read):
    head, rows = lines_of(layout)
    text = "\ufeff" + "\r\n".join([head, *reversed(rows), "", "Mean,12.5", "End"])
    assert_is_the_series(read(text, **LAYOUTS[layout][2]))


@pytest.mark.parametrize("first", [0, 1])
def test_a_row_for_each_day_and_a_column_for_each_hour(first, read):
    head = "Date,Pollutant," + ",".join(f"H{n + first:02},V{n + first:02}" for n in range(24))
    days = [
        f"{day},PM2.5," + ",".join(f"{value},V" for value in values)
        for day, values in PM25.groupby(HOURS.date)
    ]
    voided = "2024-03-16,PM2.5,5,N" + ",,V" * 23
    assert_is_the_series(read([head, *days, voided], **UTC))


def test_a_second_table_below_is_not_taken_for_more_of_the_first(read, said):
    rows = [f"{t:%F %R},{v}" for t, v in PM25.items()]
    later = [f"{at(t, 48):%F %R},{v}" for t, v in PM25.items()]
    assert_is_the_series(read(["Time,PM2.5", *rows, "", "Time,Ozone", *later], **UTC))
    assert "under another header" in "".join(said)


def test_a_cpcb_workbook_has_its_hours_on_the_half_hour(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this download"])
    sheet = book.create_sheet()
    for row in (
        ["CENTRAL BOARD"],
        ["From", "14-03-2024T00:00:00Z 00:00"],
        ["Standards", "", "0-60"],
    ):
        sheet.append(row)
    sheet.append(["From Date", "To Date", "PM2.5", "PM10"])
    for start, value in PM25.items():
        sheet.append([f"{at(start, n):%d-%m-%Y %R}" for n in (0, 1)] + [value, "None"])
    book.save(tmp_path / "cpcb.xlsx")
    table = read(tmp_path / "cpcb.xlsx", timezone="Asia/Kolkata")
    assert_is_the_series(table.shift(freq="330min"))


def test_a_workbook_with_real_dates_and_times_up_to_24(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Date", "Time", "PM2.5"])
    for start, value in PM25.items():
        end = time(start.hour + 1) if start.hour < 23 else timedelta(days=1)
        book.active.append([start.date(), end, value])
    book.save(tmp_path / "book.xlsx")
    assert_is_the_series(read(tmp_path / "book.xlsx", **UTC))


@pytest.mark.parametrize("zone", ["UTC", "Asia/Kathmandu"])
def test_parquet(zone, read, tmp_path):
    PM25.tz_convert(zone).rename_axis(None).to_frame("PM2.5").to_parquet(tmp_path / "data.parquet")
    assert_is_the_series(read(tmp_path / "data.parquet"))


def message(start, raw, flags=()):
    reading = {"time": f"{start:%FT%TZ}", "pm25": raw / 2, "pm25_low": 1, "pm25_raw": raw}
    return {**reading, "humidity": None, "aqi": 9, "flags": flags, "raw": {"pm25": raw, "pm1": 2}}


@pytest.mark.parametrize("topic", ["", "tyndall/porch/hourly "])
def test_saved_hourly_messages_give_the_raw_values(topic, read):
    lines = [topic + json.dumps(message(t, v, ["uncalibrated"])) for t, v in PM25.items()]
    state = json.dumps(message(at(HOURS[0], 0.5), 80) | {"last_minute": {"pm25": 80}})
    table = read([*lines, lines[3], topic.replace("hourly", "state") + state], "saved.jsonl")
    assert_is_the_series(table)
    assert list(table) == ["pm25", "pm1"]
    assert not Provenance.of(table).synthetic


def test_simulated_readings_are_read_and_marked(read, said):
    table = read([json.dumps(message(t, v, ["simulated"])) for t, v in PM25.items()])
    assert Provenance.of(table).synthetic
    assert "simulated" in "".join(said)


def test_a_json_list_of_records(read):
    records = [
        {"UTC": f"{t:%FT%R}", "Parameter": "PM2.5", "Value": 1, "RawConcentration": v, "AQI": 4}
        for t, v in PM25.items()
    ]
    assert_is_the_series(read(json.dumps({"Data": records}, indent=2), "data.json"))


def test_archives(read, save, tmp_path):
    assert_is_the_series(read(save(gzip.compress(PM25.to_csv().encode()), "data.csv.gz")))
    with zipfile.ZipFile(tmp_path / "days.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("README.txt", "Two days.")
        archive.writestr("2.csv", PM25[24:].to_csv())
        archive.writestr("1.csv", PM25[:30].to_csv())
    assert_is_the_series(read(tmp_path / "days.zip"))
