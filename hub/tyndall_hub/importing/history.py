"""Hours from a wide table, from the hub's own export, or from the output of `tyndall apply`."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import tzinfo
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from tyndall_hub.importing.table import CsvTable, text, times
from tyndall_hub.store import readings
from tyndall_hub.store.nodes import simulated_id
from tyndall_hub.store.sites import SIMULATED_SUFFIX
from tyndall_hub.times import MAX_AHEAD_S, PLAUSIBLE_TIMES_S
from tyndall_shared.errors import TyndallError
from tyndall_shared.flags import Flag
from tyndall_shared.hours import HOUR_S

NUMBERS = [name for name in readings.COLUMNS if name not in readings.TEXTS]
TIME_NAMES = ("time", "timestamp", "datetime", "date")
# Monitors report slightly below 0. Beyond these lie the codes for no value, such as -999 [µg/m³].
LOWEST, HIGHEST = -50.0, 9000.0
# A repeated hour is noticed within half as many rows. Beyond that, the first one stays.
REMEMBERED_ROWS = 400_000
# A simulated node's flag, and the one with which `tyndall apply` marks made-up input.
MADE_UP_FLAGS = {Flag.SIMULATED, "synthetic"}

# `node` is still an id here.
HourRow = dict[str, Any]


class Extent(NamedTuple):
    """The starts of the first and the last verified hour."""

    first_s: int
    last_s: int


class HistoryReader:
    """`node_id` names the node of a table that does not. `codes` counts the values left out."""

    def __init__(self, table: CsvTable, zone: tzinfo | None, node_id: str | None) -> None:
        self.codes: Counter[float] = Counter()
        self._table, self._zone, self._node_id = table, zone, node_id
        apart = "date" in table.names and "time" in table.names
        self._time_columns = (
            list(map(table.names.index, ("date", "time"))) if apart else [table.key]
        )
        self._latest_s = time.time() + MAX_AHEAD_S
        # By node, or under None for all those of a wide table.
        self._extents: dict[str | None, Extent] = {}
        self._seen: dict[tuple[str | None, int], int] = {}

    def rows(self) -> Iterator[HourRow]:
        names, path = self._table.names, self._table.path
        if "pm25" not in names:
            if self._node_id:
                raise TyndallError(f"{path} has no column pm25, which --node needs")
            return self._wide()
        if "node" in names or "site" in names:
            return self._long()
        if "pm25_low" not in names and "pm25_raw" not in names and "temperature" in names:
            raise TyndallError(f"{path} has raw values: calibrate them with `tyndall apply` first")
        if not self._node_id:
            raise TyndallError(f"{path} has the hours of one site: name it with --node")
        return self._long()

    def extent(self, node_id: str) -> Extent | None:
        """Of the rows that have been read. In a wide table, that of all its sites."""
        return self._extents.get(node_id) or self._extents.get(None)

    def _wide(self) -> Iterator[HourRow]:
        table = self._table
        # A column with no name is a spreadsheet's or a data frame's row number.
        sites = {
            place: site
            for place, site in enumerate(table.header)
            if site and table.names[place] not in TIME_NAMES
        }
        for cells in table.rows():
            values = [self._pm25(cells[place]) for place in sites]
            if any(value is not None for value in values):
                time_s = self._time(self._stamp(cells), None, values)
                for site, value in zip(sites.values(), values, strict=True):
                    if value is not None:
                        flags = _flags(readings.IMPORTED, site)
                        yield {"node": site, "time": time_s, "pm25": value, "flags": flags}

    def _long(self) -> Iterator[HourRow]:
        table, cached_text = self._table, lru_cache(maxsize=4096)(text)
        readers: dict[str, Callable[[str], object]] = {
            **dict.fromkeys(NUMBERS, table.number),
            **dict.fromkeys(("node", "site", *readings.TEXTS), cached_text),
            "pm25": self._pm25,
        }
        columns = [(n, place, readers[n]) for place, n in enumerate(table.names) if n in readers]
        for cells in table.rows():
            row: HourRow = {name: read(cells[place]) for name, place, read in columns}
            site = row.pop("site", None)
            if not (node_id := self._node_id or row.get("node") or site):
                raise ValueError("it names no node")
            if all(row.get(name) is None for name in NUMBERS):
                continue
            flags = (row.get("flags") or "").split()
            if not MADE_UP_FLAGS.isdisjoint(flags):
                node_id = simulated_id(node_id)
            row["flags"] = _flags(row.get("flags") or "", node_id)
            if Flag.CLOCK_UNVERIFIED in flags:
                time_s = times(self._stamp(cells), self._zone)[0]
            else:
                time_s = self._time(self._stamp(cells), node_id, list(row.values()))
            yield row | {"node": node_id, "time": time_s}

    def _stamp(self, cells: list[str]) -> str:
        return " ".join([cells[place].strip() for place in self._time_columns])

    def _pm25(self, cell: str) -> float | None:
        value = self._table.number(cell)
        if value is None or LOWEST <= value <= HIGHEST:
            return value
        self.codes[value] += 1
        return None

    def _time(self, cell: str, node_id: str | None, values: list[Any]) -> int:
        if len(self._seen) >= REMEMBERED_ROWS:
            self._seen = dict(islice(self._seen.items(), REMEMBERED_ROWS // 2, None))
        first_s, second_s = times(cell, self._zone)
        if first_s not in PLAUSIBLE_TIMES_S:
            raise ValueError(f"the time {cell!r} is not from 1990 to 2099")
        # A simulation may run faster than the clock.
        if first_s > self._latest_s and not (node_id or "").endswith(SIMULATED_SUFFIX):
            raise ValueError(f"the time {cell!r} is in the future")
        time_s = second_s if (node_id, first_s) in self._seen else first_s
        extent = self._extents.get(node_id) or Extent(time_s, time_s)
        self._extents[node_id] = Extent(min(extent.first_s, time_s), max(extent.last_s, time_s))
        if (time_s - extent.first_s) % HOUR_S:
            raise ValueError(
                f"{cell!r} is not a whole number of hours from the first time: "
                "the hub takes hourly means"
            )
        # By their text, as -1.0 and -2.0 have the same hash.
        content = hash(repr(values))
        if self._seen.setdefault((node_id, time_s), content) != content:
            raise ValueError(f"the hour {cell!r} is there twice, with different values")
        return time_s


@lru_cache(maxsize=4096)
def _flags(given: str, node_id: str) -> str:
    simulated = [Flag.SIMULATED] if node_id.endswith(SIMULATED_SUFFIX) else []
    return " ".join(dict.fromkeys([*given.split(), *simulated]))
