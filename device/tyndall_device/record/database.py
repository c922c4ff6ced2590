"""An SQLite file that outlives its disk's troubles by carrying on in memory."""

import itertools
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from tyndall_device.condition import Condition
from tyndall_device.record import schema
from tyndall_shared.errors import TyndallError

Statement = tuple[str, Sequence[object]]

# What the node needs at hand: its live window, and the longest window that a model may have.
MINUTES_IN_MEMORY = 2 * 1440
HOURS_IN_MEMORY = 32 * 24


class Database:
    def __init__(self, path: Path, durable: bool = True) -> None:
        self.path = path
        self.condition = Condition("store")
        self.in_memory = False
        self.set_aside: Path | None = None
        self._durable = durable
        self._continues_file = False
        try:
            self._connection = schema.open_to_write(path, durable)
        except (sqlite3.Error, OSError) as error:
            self._fall_back(error)

    def query(self, sql: str, *parameters: object) -> list[Any]:
        return self.change((sql, parameters))

    def change(self, *statements: Statement) -> list[Any]:
        """Run all statements or none, and return the last one's rows."""
        try:
            return self._run(statements)
        except (sqlite3.DatabaseError, OSError) as error:
            if self.in_memory:
                raise
            self._connection.close()
            self._fall_back(error)
            return self._run(statements)

    def retry_disk(self) -> None:
        """If the store is in memory, try to put it back on disk."""
        if not self.in_memory:
            return
        try:
            disk = self._open_sound_file()
        except (sqlite3.Error, OSError, TyndallError):
            return
        try:
            with disk:
                self._copy_to(disk)
        except sqlite3.Error:
            disk.close()
            return
        self._connection.close()
        self._connection, self.in_memory = disk, False
        self.condition.recover()

    def close(self) -> None:
        self.retry_disk()
        self._connection.close()

    def _run(self, statements: Sequence[Statement]) -> list[Any]:
        with self._connection as connection:
            return [connection.execute(*statement).fetchall() for statement in statements][-1]

    def _fall_back(self, error: Exception) -> None:
        damaged = schema.is_damage(error)
        self._connection = sqlite3.connect(":memory:")
        self._connection.executescript(schema.TABLES)
        self.in_memory = True
        self._continues_file = self._rescue(all_hours=damaged)
        if damaged:
            self.condition.fail(f"{self.path} is damaged ({error}); keeping it under another name")
            with suppress(OSError):
                self._put_aside()
            self.retry_disk()
        else:
            self.condition.fail(
                f"cannot write {self.path} ({error}); free some space, or check the SD card and "
                "the folder's owner. Until then new data is in memory only"
            )

    def _rescue(self, all_hours: bool) -> bool:
        """Copy into memory as much of the file's recent past as can be read. True if all was."""
        newest = "id > (SELECT max(id) FROM {}) - {}".format
        recent_hours = newest("hours", HOURS_IN_MEMORY)
        wanted = {
            "hours": "1" if all_hours else f"state = {schema.QUEUED} OR {recent_hours}",
            "minutes": newest("minutes", MINUTES_IN_MEMORY),
            "notes": "1",
        }
        copied = 0
        with self._connection as memory:
            for table, which in wanted.items():
                with (
                    suppress(sqlite3.Error, OSError),
                    closing(schema.open_to_read(self.path)) as file,
                ):
                    _insert(memory, table, file.execute(f"SELECT * FROM {table} WHERE {which}"))
                    copied += 1
            memory.execute(  # A mark past the last rescued minute would hide the next ones.
                "UPDATE notes SET value = min(value, (SELECT ifnull(max(id), 0) FROM minutes)) "
                "WHERE name = 'summed_up_to'"
            )
        return copied == len(wanted)

    def _open_sound_file(self) -> sqlite3.Connection:
        try:
            return schema.open_to_write(self.path, self._durable)
        except sqlite3.Error as error:
            if not schema.is_damage(error):
                raise
        self._put_aside()
        return schema.open_to_write(self.path, self._durable)

    def _put_aside(self) -> None:
        names = (Path(f"{self.path}.damaged-{number}") for number in itertools.count(1))
        aside = next(name for name in names if not name.exists())
        for suffix in ("-wal", "-shm", ""):
            with suppress(FileNotFoundError):
                Path(f"{self.path}{suffix}").rename(f"{aside}{suffix}")
        self.set_aside = aside

    def _copy_to(self, disk: sqlite3.Connection) -> None:
        used = disk.execute(
            "SELECT 1 FROM minutes UNION ALL SELECT 1 FROM hours LIMIT 1"
        ).fetchall()
        same_ids = self._continues_file or not used
        for table in ("minutes", "hours", "notes") if same_ids else ("minutes", "hours"):
            rows = self._connection.execute(f"SELECT * FROM {table}")
            # Ids given out without sight of the file would overwrite its rows.
            _insert(disk, table, rows if same_ids else ((None, *row[1:]) for row in rows))


def _insert(connection: sqlite3.Connection, table: str, rows: Iterable[Sequence[object]]) -> None:
    for row in rows:
        connection.execute(f"REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})", row)
