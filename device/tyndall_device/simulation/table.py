"""Reading an hourly table for a replay."""

import csv
import math
from collections.abc import Iterator
from pathlib import Path

from tyndall_device.clock import parse_time
from tyndall_device.record.rows import Means
from tyndall_device.sensors.sensor import CEILINGS, TEMPERATURE_RANGE
from tyndall_shared.channels import CHANNELS
from tyndall_shared.errors import TyndallError
from tyndall_shared.hours import HOUR_S

MAX_BYTES = 32 * 2**20
_RANGES = {channel: (0.0, ceiling) for channel, ceiling in CEILINGS.items()} | {
    "temperature": TEMPERATURE_RANGE,
    "humidity": (0.0, 100.0),
}
_CONVERT = "`tyndall convert` makes an hourly table from other layouts"


def read_hours(path: Path) -> dict[int, Means]:
    """Each hour's start and what was measured in it, in order. Other columns are ignored."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise TyndallError(f"{path} is over {MAX_BYTES >> 20} MiB, the limit for a replay")
        with path.open(encoding="utf-8-sig", newline="") as file:
            hours = _hours(csv.reader(file, strict=True), path)
    except OSError as error:
        raise TyndallError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise TyndallError(f"{path} is not UTF-8 text; {_CONVERT}") from error
    except csv.Error as error:
        raise TyndallError(f"{path} is not valid CSV: {error}") from error
    if not hours:
        raise TyndallError(f"{path} has no measurements")
    return dict(sorted(hours.items()))


def _hours(reader: Iterator[list[str]], path: Path) -> dict[int, Means]:
    lines = ((number, [cell.strip() for cell in row]) for number, row in enumerate(reader, 1))
    rows = ((number, row) for number, row in lines if any(row))
    header = [name.lower() for name in next(rows, (0, []))[1]]
    for name in ("time", *CHANNELS):
        if header.count(name) > 1:
            raise TyndallError(f"{path} has two columns named {name}")
        if name in ("time", "pm25") and name not in header:
            cause = f"has no column named {name} in its first row, which must be comma-separated"
            raise TyndallError(f"{path} {cause}; {_CONVERT}")
    hours: dict[int, Means] = {}
    for number, row in rows:
        try:
            if any(row[len(header) :]):
                raise ValueError("it has more cells than the first row")
            cells = dict(zip(header, row, strict=False))
            start_s = _start(cells.get("time", ""))
            means = _means(cells)
            if (start_s - next(iter(hours), start_s)) % HOUR_S or start_s % 60:
                raise ValueError(f"{cells['time']} is not on the table's hours; {_CONVERT}")
            if hours.setdefault(start_s, means) != means:
                raise ValueError(f"{cells['time']} appears twice, with different values")
        except ValueError as error:
            raise TyndallError(f"{path}, row {number}: {error}") from error
    return {start_s: means for start_s, means in hours.items() if means}


def _start(text: str) -> int:
    try:
        return parse_time(text)
    except ValueError as error:
        raise ValueError(f"{error}; {_CONVERT}") from None


def _means(cells: dict[str, str]) -> Means:
    means = {}
    for channel, (low, high) in _RANGES.items():
        text = cells.get(channel, "")
        try:
            value = float(text or "nan")
        except ValueError:
            raise ValueError(f"{channel} is {text!r}, not a number; leave a gap empty") from None
        if low <= value <= high:
            means[channel] = value
        elif not math.isnan(value):
            raise ValueError(f"{channel} is {text}, which no sensor gives; leave a gap empty")
    return means
