"""Zones, dates, daylight saving and the 75 % rule."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tyndall_shared.errors import TyndallError
from tyndall_tables.readers import records
from tyndall_tables.readers.load import delimited
from tyndall_tables.readers.options import ReadOptions
from tyndall_tables.readers.tables import read_hourly

ROME = {"timezone": "Europe/Rome"}
UTC = {"timezone": "UTC"}


def rows(times, values=None, form="%F %T"):
    values = range(1, len(times) + 1) if values is None else values
    return ["Date,PM2.5", *(f"{t:{form}},{v}" for t, v in zip(times, values, strict=True))]


def starts(table):
    return [f"{time:%F %R}" for time in table.index]


@given(
    zone=st.sampled_from(["Europe/Rome", "America/Denver", "America/Santiago", "Asia/Kolkata"]),
    day=st.sampled_from(["2024-03-09", "2024-03-30", "2024-04-06", "2024-10-26", "2024-11-02"]),
    minutes=st.sampled_from([10, 60]),
    stamp=st.sampled_from(["start", "end"]),
    form=st.sampled_from(["%F %T", "%d/%m/%Y %R", "%d %b %Y %I:%M:%S %p"]),
    newest_first=st.booleans(),
)
def test_any_clock_gives_back_the_true_hours(
    tmp_path_factory, zone, day, minutes, stamp, form, newest_first
):
    times = pd.date_range(day, periods=60 * 60 // minutes, freq=f"{minutes}min", tz=zone)
    written = times + pd.Timedelta(minutes=minutes * (stamp == "end"))
    header, *lines = rows(written, 1 + np.arange(len(times)) * minutes // 60, form)
    path = tmp_path_factory.mktemp("clock") / "data.csv"
    path.write_text("\n".join([header, *(reversed(lines) if newest_first else lines)]))
    table = read_hourly([path], ReadOptions(timezone=zone, stamp=stamp, date_order="dmy"), len)
    assert table["pm25"].tolist() == list(range(1, 61))
    assert list(table.index) == list(times[:: 60 // minutes])


@pytest.mark.parametrize("day", ["2024-03-31", "2024-10-27"])
def test_hours_numbered_from_their_start_on_the_wall_clock(day, read):
    times = pd.date_range(day, periods=8, freq="h", tz="Europe/Rome")
    table = read(rows(times.tz_localize(None) + pd.Timedelta(hours=1)), stamp="end", **ROME)
    assert list(table.index) == list(times)


def test_a_repeated_hour_given_once_is_dropped(read, said):
    table = read(rows(pd.date_range("2024-10-27", periods=4, freq="h")), **ROME)
    assert starts(table) == ["2024-10-26 22:00", "2024-10-26 23:00", "2024-10-27 02:00"]
    assert "repeated hour" in "".join(said)


def test_a_value_in_the_skipped_hour_shows_a_clock_on_standard_time(read):
    times = pd.date_range("2024-03-31", periods=4, freq="h")
    with pytest.raises(TyndallError, match=r"daylight saving.*--timezone UTC\+01:00"):
        read(rows(times), **ROME)
    assert len(read(rows(times, [1, 2, "", 4]), **ROME)) == 3


@pytest.mark.parametrize("zone", ["UTC+2", "+02:00", "GMT+2", "Etc/GMT-2", "Africa/Cairo"])
def test_ways_to_give_a_zone(zone, read):
    assert starts(read(["Date,PM2.5", "2024-01-20 02:00,1"], timezone=zone)) == ["2024-01-20 00:00"]


def test_a_zone_in_the_file_overrules_the_option(read, said):
    assert starts(read(["Date UTC,PM2.5", "2024-01-20 02:00,1"], **ROME)) == ["2024-01-20 02:00"]
    assert "overrules --timezone" in "".join(said)


def test_a_shift_corrects_a_clock_that_was_set_wrongly(read):
    assert starts(read(["time,pm25", "2024-01-20T02:00Z,1"], shift=-2)) == ["2024-01-20 00:00"]


def test_one_late_day_settles_the_order_of_all(read):
    days = pd.date_range("2024-03-01", "2024-03-13", freq="h")
    assert starts(read(rows(days, form="%m/%d/%y %R"), **UTC))[0] == "2024-03-01 00:00"


@pytest.mark.parametrize(
    "lines",
    [["Date (mm/dd/yyyy),PM2.5", "03/04/2024 00:00,1"], ["Datum;PM2.5", "04.03.2024 00:00;1"]],
)
def test_the_header_or_dots_settle_the_order(lines, read):
    assert starts(read(lines, **UTC)) == ["2024-03-04 00:00"]


HOURS = pd.date_range("2024-03-04", periods=48, freq="h")


@pytest.mark.parametrize(
    ("lines", "options", "cause"),
    [
        (rows(HOURS), {}, "--timezone"),
        (["time,pm25", "2024-03-04 00:00,1"], {}, "--timezone"),
        (["Exported 2024-05-01 10:00 UTC", *rows(HOURS)], {}, "--timezone"),
        (rows(HOURS, form="%F %T IST"), {}, "--timezone"),
        (rows(HOURS), {"timezone": "Mars/Olympus"}, "no time zone"),
        (rows(HOURS), {"timezone": "../etc"}, "no time zone"),
        (rows(HOURS, form="%d/%m/%Y %R"), UTC, "--date-order dmy or mdy"),
        (rows(HOURS, form="%d/%m/%Y %R"), {}, "--timezone.*--date-order"),
        (["Date,PM2.5", "13/01/2024 00:00,1"], UTC | {"date_order": "mdy"}, "would fit dmy"),
        (["Date,PM2.5", "13/01/2024 00:00,1", "01/14/2024 00:00,1"], UTC, "one order"),
        (["Date,PM2.5", "2024-12-01 23:00,1", "13/01/2024 00:00,1"], UTC, "one order"),
        (rows(HOURS + pd.Timedelta(hours=1)), UTC, "--stamp"),
        (rows(HOURS + pd.Timedelta(minutes=59)), UTC, "--stamp"),
        (rows(HOURS, form="%F %I:%M"), UTC, "several different values"),
        (rows(pd.date_range("2024-03-04", periods=9)), UTC, "24 h or more apart"),
        (rows(pd.date_range("2024-03-04", periods=40, freq="min")), UTC, "no complete hour"),
        (rows(HOURS[0] + pd.to_timedelta([0, 80, 175, 190, 480, 600], "m")), UTC, "no complete"),
        (["Logged,Shown,PM2.5", "2024-03-04 01:00,2024-03-04 05:00,1"], UTC, "--time-column"),
        (["From,To,PM2.5", "2024-03-04 00:00,2024-03-05 00:00,1"], UTC, "spans 24 h"),
        (rows(pd.date_range("1970-01-01", periods=9, freq="h")), UTC, "1980 to 2099"),
        ([*rows(HOURS), *(f"2024-03-06 {n}:77,1" for n in range(9))], UTC, "cannot be read"),
    ],
)
def test_times_that_cannot_be_told_are_refused(lines, options, cause, read):
    with pytest.raises(TyndallError, match=cause):
        read(lines, **options)


def test_the_time_column_can_be_named(read):
    lines = ["Logged,Shown,PM2.5", "2024-03-04 01:00,2024-03-04 05:00,1"]
    assert starts(read(lines, time_column="shown", **UTC)) == ["2024-03-04 05:00"]


def test_stray_years_are_dropped_and_counted(read, said):
    table = read([*rows(HOURS), "9999-12-31 23:00:00,1", "1970-01-01 00:00:00,1"], **UTC)
    assert len(table) == 48
    assert "2 dated before 1980 or after 2099" in "".join(said)


def test_neither_a_word_nor_a_total_passes_for_an_hour(read):
    lines = ["Date,Hour,PM2.5", *(f"2024-03-04,{n},{n}" for n in (1, 2, 3))]
    table = read([*lines, "2024-03-05,NaN,4", "Total,1200,6"], **UTC)
    assert starts(table) == ["2024-03-04 01:00", "2024-03-04 02:00", "2024-03-04 03:00"]


def test_repeats_count_once_and_clashes_not_at_all(read, said):
    header, *lines = rows(HOURS)
    table = read([header, *lines, *lines[:5], "2024-03-04 10:00:00,99"], **UTC)
    assert table["pm25"].tolist() == [n for n in range(1, 49) if n != 11]
    assert "5 repeated, 2 with different values" in "".join(said)


def test_2359_is_midnight(read):
    lines = ["Date,PM2.5", "2024-03-04 22:00,1", "2024-03-04 23:00,2", "2024-03-04 23:59,3"]
    assert starts(read(lines, stamp="end", **UTC))[-1] == "2024-03-04 23:00"


@pytest.mark.parametrize(("step_s", "needed"), [(1, 2700), (60, 45), (360, 8), (900, 3)])
def test_an_hour_needs_three_quarters_of_its_rows(step_s, needed, read):
    times = pd.date_range("2024-03-04", periods=3 * 3600 // step_s, freq=f"{step_s}s")
    place = np.arange(len(times)) % (3600 // step_s)
    times = times[place < np.array([3600, needed, needed - 1])[times.hour]]
    header, *lines = rows(times, times.hour + 1)
    assert read([header, *lines, *lines], **UTC)["pm25"].tolist() == pytest.approx([1, 2])


def test_a_logger_may_change_its_step(read):
    fast = pd.date_range("2024-03-04", periods=2880, freq="min")
    slow = pd.date_range("2024-03-06", periods=288, freq="10min")
    assert len(read(rows(fast.append(slow)), **UTC)) == 96


def test_a_short_spell_of_finer_rows_among_hourly_ones_is_averaged(read):
    hours = pd.date_range("2024-03-04", periods=300, freq="h")
    times = hours.union(pd.date_range(hours[100], hours[103], freq="15min"))
    means = read(rows(times, 10 + times.minute), **UTC)["pm25"]
    assert means.tolist() == [10] * 100 + [32.5] * 3 + [10] * 197


def test_a_few_rows_of_the_hourly_table_are_hours_however_far_apart(read):
    lines = ["time,pm25", "2024-03-04T00:00:00Z,1", "2024-03-04T07:00:00Z,2"]
    assert read(lines)["pm25"].tolist() == [1, 2]
    assert read(lines[:2])["pm25"].tolist() == [1]


def test_a_long_file_read_in_pieces_gives_what_it_gives_whole(read, monkeypatch):
    times = pd.date_range("2024-10-05", "2024-10-29", freq="20s", tz="Europe/Rome")
    lines = rows(times, np.random.default_rng(0).integers(1, 99, len(times)), "%d/%m/%Y %T")
    whole = read(lines, **ROME)
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 100_000)
    monkeypatch.setattr(records, "PIECE_ROWS", 9000)
    pd.testing.assert_frame_equal(read(lines, **ROME), whole)
    assert len(whole) == 24 * 24 + 1


def at_seconds(seconds):
    return pd.Timestamp("2024-03-04") + pd.to_timedelta(np.asarray(seconds), unit="s")


@pytest.mark.parametrize(
    "seconds",
    [
        np.arange(180) * 60 + np.random.default_rng(0).integers(0, 4, 180) * 15,
        np.append(0, np.random.default_rng(0).choice(np.arange(1, 10800), 150, replace=False)),
        np.r_[0:5400:60, 5400:10800:300],
        np.r_[0:5400:600, 5400:10800:10],
        np.add.outer(np.arange(0, 10800, 300), np.arange(10)).ravel(),
        np.arange(12) * 900 + np.random.default_rng(0).integers(0, 120, 12),
    ],
    ids=["jittered", "random", "slower", "faster", "bursts", "jittered quarters"],
)
def test_uneven_rows_cover_their_hours_but_not_an_outage(seconds, read):
    times = at_seconds(np.sort(seconds))
    assert read(rows(times, times.hour + 1), **UTC)["pm25"].tolist() == pytest.approx([1, 2, 3])
    times = times[(times.hour != 1) | (times.minute < 10) | (times.minute >= 50)]
    assert read(rows(times, times.hour + 1), **UTC)["pm25"].tolist() == pytest.approx([1, 3])


def test_rows_missing_from_a_steady_step_leave_holes(read):
    times = at_seconds(np.arange(180) * 60)
    times = times[(times.hour != 1) | (np.random.default_rng(0).random(180) < 0.6)]
    assert read(rows(times, times.hour + 1), **UTC)["pm25"].tolist() == [1, 3]


def test_channels_may_have_rows_of_their_own(read):
    lines = ["Date,PM2.5,RH"]
    for time in at_seconds(np.arange(120) * 60):
        lines += [f"{time}.270,,55", f"{time}.276,15,"]
    assert read(lines, **UTC).to_numpy().tolist() == [[15, 55], [15, 55]]


def test_any_log_that_is_written_on_a_change_keeps_its_calm_hours(read):
    busy = np.sort(np.random.default_rng(0).choice(3600, 80, replace=False))
    times = at_seconds([0, 1800, *(4 * 3600 + busy - busy[0]), 5 * 3600])
    means = read(rows(times, [5, 4, *[40, 41] * 40, 5]), **UTC)["pm25"]
    assert means.tolist() == pytest.approx([4.5, 4, 4, 4, 40.5], abs=0.2)


@pytest.mark.parametrize(
    ("lines", "options"),
    [
        (rows(HOURS + pd.Timedelta(hours=1)), {"timezone": "UTC+1"}),
        (rows(HOURS + pd.Timedelta(hours=1), form="%FT%T+01:00"), {}),
        (rows(pd.date_range("2024-03-01 01:00", periods=30, freq="h")), ROME),
    ],
)
def test_days_that_start_at_one_are_asked_about_in_any_zone(lines, options, read):
    with pytest.raises(TyndallError, match="--stamp"):
        read(lines, **options)
    assert read(lines, stamp="end", **options).index[0].hour == 23


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("FECHA (YYMMDD);HORA (HHMM);PM2.5", "{t:%y%m%d;%H%M};1"),
        ("FECHA (YYMMDD),HORA (HHMM),PM2.5", "{t:%y%m%d}.0,{hundreds}.0,1.0"),
        ("Date (ddmmyy),Time,PM2.5", "{t:%d%m%y,%H%M%S},1"),
    ],
)
def test_six_digit_dates(header, row, read):
    table = read([header, *(row.format(t=t, hundreds=100 * t.hour) for t in HOURS)], **UTC)
    assert table.index.equals(HOURS.tz_localize("UTC"))


def test_rows_whose_seconds_a_spreadsheet_dropped_are_averaged(read):
    times = at_seconds(np.arange(0, 3600, 20))
    assert read(rows(times, times.second, "%F %R"), **UTC)["pm25"].tolist() == [20]
