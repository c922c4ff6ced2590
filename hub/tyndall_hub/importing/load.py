"""Checking a whole file, then storing it."""

import pickle
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import tzinfo
from itertools import islice
from pathlib import Path
from typing import IO

import sqlalchemy as sa

from tyndall_hub import corrections
from tyndall_hub.importing.history import TIME_NAMES, Extent, HistoryReader, HourRow
from tyndall_hub.importing.sites import Site
from tyndall_hub.importing.table import open_table
from tyndall_hub.store import Store, nodes, readings
from tyndall_hub.store import sites as stored_sites
from tyndall_shared.errors import TyndallError
from tyndall_shared.flags import Flag
from tyndall_shared.hours import HOUR_S

# Hours in one transaction. A running collector has its turn between them.
BATCH = 50_000


@dataclass
class CheckedFile:
    """A file that has been checked to its end. Its rows wait on disk."""

    hours: Counter[str]
    extents: dict[str, Extent | None]
    codes: Counter[float]
    batches: Iterator[list[HourRow]]


@contextmanager
def read_history(path: Path, zone: tzinfo | None, node_id: str | None) -> Iterator[CheckedFile]:
    counts: Counter[str] = Counter()
    with tempfile.TemporaryFile() as spool:
        with open_table(path, TIME_NAMES) as table:
            reader = HistoryReader(table, zone, node_id)
            rows = reader.rows()
            while batch := list(islice(rows, BATCH)):
                counts.update(row["node"] for row in batch)
                pickle.dump(batch, spool)
        if not counts:
            raise TyndallError(f"{path} has no values")
        extents = {each: reader.extent(each) for each in counts}
        yield CheckedFile(counts, extents, reader.codes, _spooled_batches(spool))


def store_history(store: Store, history: CheckedFile, reference: bool, replace: bool) -> None:
    """An hour that a node sent stays as it is, unless it is to be `replace`d.

    Even then, the measurements for which the file has no column are kept.
    """
    with store.write() as db:
        _refuse_shifted_hours(db, history)
        keys = _register(db, list(history.hours))
        if reference:
            corrections.describe_nodes(db, {key: {"role": "reference"} for key in keys.values()})
    for batch in history.batches:
        verified: list[HourRow] = []
        unverified: list[HourRow] = []
        for row in batch:
            row["node"] = keys[row["node"]]
            (unverified if Flag.CLOCK_UNVERIFIED in row["flags"] else verified).append(row)
        origin = readings.Origin.REPLACING_FILE if replace else readings.Origin.FILE
        with store.write() as db:
            for rows, table in ((unverified, readings.unverified), (verified, readings.table)):
                readings.add(db, [readings.Reading(**row) for row in rows], origin, table)


def store_sites(store: Store, sites: Mapping[str, Site]) -> list[str]:
    """Place and name the nodes that the store has. Returns the other sites."""
    with store.write() as db:
        keys = stored_sites.register(db, sites)
        described = {
            keys[site_id]: {
                k: v for k, v in site._asdict().items() if v is not None and k != "kind"
            }
            for site_id, site in sites.items()
        }
        corrections.describe_sites(db, described)
    return []


def _refuse_shifted_hours(db: sa.Connection, history: CheckedFile) -> None:
    for node in nodes.every(db):
        if (extent := history.extents.get(node.id)) and node.first_hour_s and node.last_hour_s:
            overlaps = extent.first_s < node.last_hour_s and extent.last_s > node.first_hour_s
            stored = node.first_hour_s % HOUR_S, node.last_hour_s % HOUR_S
            if overlaps and extent.first_s % HOUR_S not in stored:
                raise TyndallError(
                    f"the file's hours of {node.id!r} start between its stored ones, and would "
                    "count twice: check the time zone"
                )


def _register(db: sa.Connection, ids: list[str]) -> dict[str, int]:
    return nodes.register(db, ids)


def _spooled_batches(spool: IO[bytes]) -> Iterator[list[HourRow]]:
    size = spool.tell()
    spool.seek(0)
    while spool.tell() < size:
        yield pickle.load(spool)
