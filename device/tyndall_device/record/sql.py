"""What the modules of queries share."""

from collections.abc import Sequence
from typing import Any

from tyndall_device.record.database import Database, Statement
from tyndall_device.record.rows import Means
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
