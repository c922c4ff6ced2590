"""Dates and times as people write them, turned into seconds since 1970."""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tyndall_shared.arrays import Doubles, Mask
from tyndall_shared.hours import HOUR_S
from tyndall_tables.readers.layout import ClockLayout
from tyndall_tables.readers.options import DateOrder
from tyndall_tables.readers.values import plain_number

DAY_S = 86400
SPREADSHEET_EPOCH_DAYS = 25569
# A clock that was never set says 1970, and a placeholder says 9999.
EARLIEST_S, LATEST_S = (datetime(year, 1, 1, tzinfo=UTC).timestamp() for year in (1980, 2100))

# How each month begins, in English, German, French, Spanish, Italian, Portuguese and Dutch.
MONTHS = (
    *("jan|ene|gen", "fe[bv]", "mar|mrz|mrt|maa", "a[pbv]r", "ma[yigj]|mei", "jun|juin|giu"),
    *("jul|juil|lug", "aug|aou|ag[ou]", "se[pt]", "o[cktu]t", "nov", "de[czs]|dic"),
)
CHINESE_MONTHS = ("一", "二", "三", "四", "五", "六", "七", "八", "九", "十", "十一", "十二")
ENGLISH_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
HALVES = {"上午": "am", "午前": "am", "오전": "am", "下午": "pm", "午後": "pm", "오후": "pm"}
# Only those that mean one thing: IST, CST and BST do not.
ZONE_HOURS = {"z": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "mez": 1, "mesz": 2, "jst": 9}
ZONE_HOURS |= {"est": -5, "edt": -4, "mst": -7, "mdt": -6, "pdt": -7, "aest": 10, "aedt": 11}

_DAY, _NAME = r"(?P<d>\d\d?)(?:st|nd|rd|th)?", r"(?P<m>[a-z]{3,10})"
DATES = [
    re.compile(rf"(?<![\d.]){pattern}")
    for pattern in (  # With a, b and c where the order of the three numbers is open.
        r"(?P<y>\d{4})[-/.年년] ?(?P<m>\d\d?|[a-z]{3})[-/.月월] ?(?P<d>\d\d?)(?!\d)[日일.]?",
        r"(?P<a>\d\d?)(?P<mark>[-/.]) ?(?P<b>\d\d?)(?P=mark) ?(?P<c>\d{4}|\d\d)(?!\d)",
        rf"(?<!:){_DAY}[-/. ]*(?:de )?{_NAME}[-/., ]*(?:de )?(?P<y>\d{{4}}|\d\d)(?![\d]|:\d\d )",
        rf"{_NAME}[-/. ]+{_DAY}[-/, ]+(?P<y>\d{{4}})",
        r"^(?P<y>(?:19|20)\d\d)(?P<m>[01]\d)(?P<d>[0-3]\d)",
        r"^(?P<a>\d\d)(?P<b>\d\d)(?P<c>\d\d)(?= |$)",
    )
]
TIME_OF_DAY = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*)?[ t_:,@-]*(?:at |h)?"
    r"(?:(?P<h>\d\d?)(?:[:.h時时시]? ?(?P<m>\d\d)(?:[:.]?(?P<s>\d\d(?:[.,]\d+)?))?)?)?"
    r" ?(?:h|uhr|[時时시分])? ?(?:(?P<half>[ap])\.? ?m\.?)? ?"
    r"(?P<zone>[a-z]{1,4})? ?(?:(?P<sign>[-+])(?P<zh>\d\d?):?(?P<zm>\d\d)?)?[ ,]*"
)
AROUND_THE_TIME = (
    r"^(?P<before>[^:]*[ T])(?P<hour>[01]?\d|2[0-4]):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d(?:\.\d+)?))?(?P<after>(?:[^:.,\d].*)?)$"
)
MIDNIGHT = r"[ T]0?0:00(:00(\.0+)?)?$| 12:00(:00)? AM$"
# "10:00 - 11:00" or "10-11", with or without a second date. Groups 1 and 3 are its start.
PERIOD = (
    r"(\d:\d\d(?::\d\d)?) ?(?:-|–|~|to) ?((?:\S+ )?\d\d?:\d\d(?::\d\d)?)$"
    r"|((?:^| )\d\d?) ?(?:-|–|~|to) ?\d\d?$"
)


class DateTime(NamedTuple):
    """As written, before the order of its day and month is known."""

    date: tuple[int, int, int]  # Year, month and day if `ordered`, else as written.
    ordered: bool
    seconds: float  # Into the day.
    offset_s: float | None


@lru_cache(maxsize=2**14)
def parse_date_time(text: str) -> DateTime | None:
    text = unicodedata.normalize("NFKD", text[:80]).casefold().replace("−", "-")
    text = unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", text))
    text = " ".join(text.split("(")[0].strip("'\"= ").split())
    text = text if text.isascii() else _in_english(text)
    text = re.sub(r"(\d\d:\d\d:\d\d(?: [a-z]+)?) (\d{4})$", r"\2 \1", text)  # As `date` prints it.
    found = next((match for pattern in DATES if (match := pattern.search(text))), None)
    time = found and parse_time_of_day((text[: found.start()] + text[found.end() :]).strip())
    if not found or not time:
        return None
    if "a" in found.groupdict():
        return DateTime((int(found["a"]), int(found["b"]), int(found["c"])), False, *time)
    named = (number for number, begins in enumerate(MONTHS, 1) if re.match(begins, found["m"]))
    month = int(found["m"]) if found["m"].isdigit() else next(named, 0)
    return DateTime((int(found["y"]), month, int(found["d"])), True, *time) if month else None


def _in_english(text: str) -> str:
    """East Asian months where a Western name would stand, as in 05-三月-2024 and 05-3月-24."""

    def month(found: re.Match[str]) -> str:
        numbers = {name: number for number, name in enumerate(CHINESE_MONTHS, 1)}
        number = int(found[2]) if found[2].isdigit() else numbers.get(found[2], 0)
        return f"{found[1]}-{ENGLISH_MONTHS[number - 1]}-" if 1 <= number <= 12 else found[0]

    return re.sub(r"^(\d\d?|\d{4})[-/ ]+(\d\d?|\w\w?) ?[月월][-/ ]+(?=\d+(?: |$))", month, text)


@lru_cache(maxsize=2**12)
def parse_time_of_day(text: str) -> tuple[float, float | None] | None:
    """Seconds into the day, and the offset from UTC if there is one."""
    text = re.sub(rf"({'|'.join(HALVES)}) ?([\d:]+)", lambda m: f"{m[2]} {HALVES[m[1]]}", text)
    found = TIME_OF_DAY.fullmatch(text.casefold())
    if found is None or (found["h"] is None and found["zone"] not in (None, *ZONE_HOURS)):
        return None
    hour, minute = int(found["h"] or 0), int(found["m"] or 0)
    second = float((found["s"] or "0").replace(",", "."))
    if hour > (12 if found["half"] else 24) or minute > 59 or second >= 61:
        return None
    if found["half"]:
        hour = hour % 12 + (12 if found["half"] == "p" else 0)
    offset_s = ZONE_HOURS[found["zone"]] * HOUR_S if found["zone"] in ZONE_HOURS else None
    if found["sign"]:
        if found["m"] is None or int(found["zh"]) > 14:
            return None
        offset_s = int(found["sign"] + "1") * (int(found["zh"]) * 60 + int(found["zm"] or 0)) * 60
    return hour * HOUR_S + minute * 60 + second, offset_s


@lru_cache(maxsize=2**14)
def day_number(written: tuple[int, int, int], order: DateOrder) -> int | None:
    """Days since 1970, or None if no such date exists."""
    year, month, day = (written[order.index(part)] for part in "ymd")
    if year < 100:
        year += 2000 if year < 80 else 1900
    with suppress(ValueError):
        return (date(year, month, day) - date(1970, 1, 1)).days
    return None


def is_elapsed(text: str) -> bool:
    """Whether this could be a Unix time or a spreadsheet's day number, and not 2024013124."""
    pattern = r"(?:[3-6]\d{4}|[1-3]\d{9}(?:\d{3}){0,3})(?:[.,]\d+)?|\d\.\d{8,}e\+?\d+"
    return bool(re.fullmatch(pattern, text, re.IGNORECASE)) and parse_date_time(text) is None


def period_start(text: str) -> str:
    return re.sub(PERIOD, r"\1\3", text)


def joined(cells: pd.DataFrame, clock: ClockLayout) -> "pd.Series[str]":
    """Each row's date and time as one text. A day number is added afterwards."""
    stamps = cells[clock.date[0]]
    if clock.time or len(clock.date) > 1 or clock.date_digits:
        stamps = _parts(cells, clock.date, "-", clock.date_digits)
    if clock.time:
        # Merged cells leave the date on only the first row of its day.
        days = stamps.str.replace(MIDNIGHT, "", regex=True).replace("", None).ffill().fillna("")
        times = _parts(cells, clock.time, ":", clock.time_digits)
        times = times.mask(times.str.fullmatch(r"\d\d?"), times + ":00")  # An hour alone.
        stamps = (("1970-01-01" if clock.elapsed else days) + " " + times).where(times != "", "")
    return stamps.str.replace(PERIOD, r"\1\3", regex=True) if clock.periods else stamps


def _parts(
    cells: pd.DataFrame, columns: tuple[int, ...], mark: str, digits: int
) -> "pd.Series[str]":
    parts: list[pd.Series[str]] = []
    for column in columns:
        which, distinct = cells[column].factorize()
        width = 2 if parts else digits
        plain = [plain_number(text).zfill(width) if text else "" for text in distinct]
        parts.append(pd.Series(pd.array(plain, dtype="str").take(which), cells.index))
    return reduce(lambda left, right: left + mark + right, parts)


def distinct_date_times(
    texts: "pd.Series[str]",
) -> tuple[list[DateTime | None], NDArray[np.intp], Doubles]:
    """The stamps, which one each row has, and its seconds past that.

    The time of day is taken out first, so that a year at 1 Hz leaves 365 texts to parse.
    """
    cells = pa.array(texts, pa.string())
    parts = pc.extract_regex(cells, AROUND_THE_TIME)
    before, hour, minute, second, after = (pc.struct_field(parts, n) for n in range(5))
    twelve_hour = pc.or_(  # Its hour stays in.
        pc.match_substring_regex(after, r"(?i)^\W*[ap]\.? ?m"),
        pc.match_substring_regex(before, "|".join(HALVES)),
    )
    kept, taken = pc.if_else(twelve_hour, hour, "00"), pc.if_else(twelve_hour, "0", hour)
    stamps = pc.coalesce(pc.binary_join_element_wise(before, kept, ":00:00", after, ""), cells)
    which, distinct = stamps.to_pandas().factorize()
    hours, minutes, seconds = (
        np.asarray(pc.utf8_lpad(part, 1, "0").cast(pa.float64()).fill_null(0))
        for part in (taken, minute, second)
    )
    return list(map(parse_date_time, distinct)), which, hours * HOUR_S + minutes * 60 + seconds


def parse_times(cells: pd.DataFrame, clock: ClockLayout) -> tuple[Doubles, Mask]:
    """Seconds since 1970, NaN where unreadable, and whether they are UTC and not a wall clock's."""
    if not clock.elapsed:
        return _from_text(joined(cells, clock), clock.order or "ymd")
    texts = cells[clock.date[0]].str.replace(",", ".")
    number = pd.to_numeric(texts, errors="coerce").to_numpy(float)
    # A day number keeps too few decimals to give the second, if it has been through a CSV file.
    precision_s = np.where(texts.str.len() > 11, 1, 60)
    days_s = np.round((number - SPREADSHEET_EPOCH_DAYS) * DAY_S / precision_s) * precision_s
    if clock.time:
        time_s, absolute = _from_text(joined(cells, clock), "ymd")
        return days_s + time_s, absolute
    ticks_per_s = np.select([number > 1e17, number > 1e14, number > 1e11], [1e9, 1e6, 1e3], 1)
    is_day = (number > 1e4) & (number < 1e5)
    return np.where(is_day, days_s, number / ticks_per_s), ~is_day


def _from_text(texts: "pd.Series[str]", order: DateOrder) -> tuple[Doubles, Mask]:
    cells = pa.array(texts)
    for zone in ("UTC", None):
        with suppress(pa.ArrowInvalid):  # Anything but plain ISO 8601 throughout.
            cells[:1].cast(pa.timestamp("us", zone))  # Failing on a whole column is slow.
            microseconds = np.asarray(cells.cast(pa.timestamp("us", zone)).cast(pa.int64()))
            return microseconds / 1e6, np.full(len(cells), zone is not None)
    stamps, which, past_s = distinct_date_times(texts)
    seconds = np.array([_seconds(stamp, order) for stamp in stamps], float)
    absolute = np.array([bool(stamp and stamp.offset_s is not None) for stamp in stamps], bool)
    return seconds[which] + past_s, absolute[which]


def _seconds(stamp: DateTime | None, order: DateOrder) -> float:
    day = stamp and day_number(stamp.date, "ymd" if stamp.ordered else order)
    if stamp is None or day is None:
        return np.nan
    return day * DAY_S + stamp.seconds - (stamp.offset_s or 0)


def oldest_first(seconds: Doubles) -> slice:
    """The slice that reverses rows which mostly run from new to old."""
    return slice(None, None, -1 if np.nansum(np.sign(np.diff(seconds))) < 0 else 1)


def late_midnights(wall_s: Doubles) -> Mask:
    """A spreadsheet shows 24:00 as 00:00, but leaves the date: 23:00, 00:00, next day 01:00."""
    back_s = np.append(np.nan, wall_s[:-1]) - wall_s
    on_s = np.append(wall_s[1:], np.inf) - wall_s
    late = (wall_s % DAY_S == 0) & (back_s > DAY_S - 2 * HOUR_S) & (back_s < DAY_S)
    late &= (on_s > DAY_S) & ((on_s <= DAY_S + 2 * HOUR_S) | np.isinf(on_s))
    # The last row has no next one to confirm it, and may be the midnight that began the file.
    return np.asarray(late & (late[:-1].any() or wall_s[0] % DAY_S != 0))
