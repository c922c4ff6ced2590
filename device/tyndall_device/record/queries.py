"""What the modules of queries share, and the notes: single values that outlast a restart."""

from collections.abc import Sequence
from typing import Any

from tyndall_device.record.database import Database, Statement
from tyndall_device.record.rows import Means
from tyndall_device.record.schema import SUMMED_NOTE
from tyndall_shared.channels import CHANNELS

MEANS = ", ".join(CHANNELS)
IN_PERIOD = "time >= ?1 AND time < ?2"


class Queries:
    def __init__(self, database: Database) -> None:
        self._database = database


def insert_row(table: str, columns: str, row: Sequence[object], means: Means) -> Statement:
    values = (*row, *map(means.get, CHANNELS))
    return f"INSERT INTO {table} ({columns}) VALUES ({', '.join('?' * len(values))})", values


def means_from(values: Sequence[Any], channels: Sequence[str] = CHANNELS) -> Means:
    return {name: value for name, value in zip(channels, values, strict=True) if value is not None}


class Notes(Queries):
    def get(self, name: str) -> Any:
        rows = self._database.query("SELECT value FROM notes WHERE name = ?", name)
        return rows[0][0] if rows else None

    def put(self, name: str, value: object) -> None:
        if self.get(name) != value:
            self._database.transact(put_note(name, value))

    def last_summed_minute_id(self) -> int:
        """The last minute that has gone into an hour."""
        return int(self.get(SUMMED_NOTE) or 0)


def put_note(name: str, value: object) -> Statement:
    return "REPLACE INTO notes VALUES (?, ?)", (name, value)
