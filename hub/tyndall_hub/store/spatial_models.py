"""The spatial structure of the network, as learned for each month, and what it is learned from."""

from collections.abc import Collection
from typing import NamedTuple

import pandas as pd
import sqlalchemy as sa

from tyndall_hub.store import hours, nodes
from tyndall_hub.store.tables import frame, metadata, upsert

table = sa.Table(
    "spatial_models",
    metadata,
    sa.Column("start_s", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("simulated", sa.Boolean, primary_key=True),
    sa.Column("digest", sa.Text, nullable=False),
    sa.Column("month_hours", sa.BigInteger, nullable=False),
    sa.Column("readings", sa.BigInteger, nullable=False),
    # As JSON. NULL where too few sites reported.
    sa.Column("structure", sa.Text),
    sa.Column("accuracy", sa.Text),
)


class Fingerprint(NamedTuple):
    """What a month's structure was learned from, by which to tell that it is out of date."""

    # Of the sites, their places and their exclusions.
    digest: str
    month_hours: int
    readings: int


def fingerprints(db: sa.Connection, simulated: bool) -> dict[int, Fingerprint]:
    """By the start of the month."""
    query = sa.select(table.c.start_s, *(table.c[name] for name in Fingerprint._fields))
    rows = db.execute(query.where(table.c.simulated == simulated))
    return {start_s: Fingerprint(*fingerprint) for start_s, *fingerprint in rows}


def save(
    db: sa.Connection,
    start_s: int,
    simulated: bool,
    fingerprint: Fingerprint,
    structure: str | None,
    accuracy: str | None,
) -> None:
    learned = {"structure": structure, "accuracy": accuracy}
    upsert(
        db,
        table,
        [{"start_s": start_s, "simulated": simulated, **fingerprint._asdict(), **learned}],
    )


def in_force(db: sa.Connection, simulated: bool, time_s: int, column: str) -> str | None:
    """That column of the last month that had begun by then, or else of the first."""
    learned = sa.select(table.c[column]).where(
        table.c.simulated == simulated, table.c.structure.is_not(None)
    )
    earlier = learned.where(table.c.start_s <= time_s).order_by(table.c.start_s.desc())
    found: str | None = db.scalar(earlier.limit(1))
    return found or db.scalar(learned.order_by(table.c.start_s).limit(1))


def sites(db: sa.Connection) -> pd.DataFrame:
    """The nodes that have a place and hours, by key. Simulated ones only if there is no other."""
    simulated = nodes.all_simulated(db)
    rows = [
        (node.key, node.role, node.last_hour_s, node.latitude, node.longitude)
        for node in nodes.every(db)
        if node.simulated == simulated and node.site.placed_outdoors and node.last_hour_s
    ]
    columns = ["key", "kind", "last_hour_s", "latitude", "longitude"]
    return pd.DataFrame(rows, columns=columns).set_index("key")


def relative_widths(
    db: sa.Connection, start_s: int, end_s: int, keys: Collection[int]
) -> "pd.Series[float]":
    """The mean width of each node's own intervals over its mean value, where it gives any."""
    hour = hours.table.c
    width = sa.func.avg(hour.pm25_high - hour.pm25_low) / (sa.func.abs(sa.func.avg(hour.pm25)) + 1)
    query = sa.select(hour.node, sa.cast(width, sa.Double).label("width")).where(
        nodes.among(db, hour.node, keys),
        hour.time >= start_s,
        hour.time < end_s,
        hour.pm25_high > hour.pm25_low,
    )
    return frame(db, query.group_by(hour.node)).set_index("node")["width"]
