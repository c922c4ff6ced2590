"""Whether a file's coordinates are those of several sites, or of one sensor that moves."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from tyndall_shared.geography import points_km
from tyndall_shared.hours import HOUR_S
from tyndall_tables.readers.layout import ClockLayout
from tyndall_tables.readers.load.raw_table import RawTable
from tyndall_tables.readers.times import parse_times

MAX_ROWS = 1_000_000
MIN_APART_KM = 0.05  # More than a GPS wanders.
MIN_LEAPS = 3
MAX_RETURN_S = 6 * HOUR_S
MAX_SPEED_KM_S = 0.1  # That of a fast train.


def are_several_sites(
    table: RawTable, clock: ClockLayout, coordinates: Sequence[int], sites: Sequence[int]
) -> bool:
    """A sensor that moves does not keep leaping back to the very spot where it has just been.

    Where the `sites` columns tell rows apart, the coordinates are not needed.
    """
    parts, named = [], set()
    for cells in table.data(clock, [*coordinates, *sites], Counter()):
        named |= set(cells[list(sites)].drop_duplicates().itertuples(index=False))
        if len(named) > 1:
            return False
        place = cells[coordinates[0]].str.cat(cells[list(coordinates[1:])], sep=" ")
        day_first, month_first = (
            parse_times(cells, replace(clock, order=order))[0] for order in ("dmy", "mdy")
        )
        parts.append(pd.DataFrame({"place": place, "time": np.fmin(day_first, month_first)}))
        if sum(map(len, parts)) > MAX_ROWS:
            break
    if not parts:
        return False
    rows = pd.concat(parts).dropna().sort_values("time", kind="stable")
    which, texts = rows["place"].factorize()
    if len(texts) < 2:
        return False
    points = points_km(*np.array([_degrees(text) for text in texts]).T)[which]
    located = np.isfinite(points[:, 0])
    rows, points = rows[located], points[located]
    apart_km = np.linalg.norm(np.diff(points, axis=0), axis=1)
    leaps = apart_km > MIN_APART_KM
    was_there = rows.groupby("place")["time"].diff().to_numpy()[1:] <= MAX_RETURN_S
    # Where each unit's fix wanders, only the speed tells. Stamps may have lost their seconds.
    too_fast = apart_km > MAX_SPEED_KM_S * np.maximum(np.diff(rows["time"]), 30)
    few = len(texts) <= len(rows) / 2
    returns = few and (leaps & was_there).sum() >= max(MIN_LEAPS, leaps.sum() / 4)
    return bool(returns or too_fast.sum() >= max(MIN_LEAPS, len(rows) / 10))


def _degrees(text: str) -> tuple[float, float]:
    """NaN for a row without a fix, which loggers also write as 0, 0."""
    decimal = r"-?\d+(?:\.\d+)?" if "." in text else r"-?\d+(?:,\d+)?"
    numbers = [float(each.replace(",", ".")) for each in re.findall(decimal, text)]
    return (numbers[0], numbers[1]) if len(numbers) > 1 and any(numbers) else (np.nan, np.nan)
