"""The store's file format, and opening a file of that format."""

import sqlite3
from pathlib import Path

from tyndall_shared.channels import CHANNELS
from tyndall_shared.errors import TyndallError

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"Tynd")

# Rows of one `stretch` were timed by one clock, so their times compare. This one is the true time.
VERIFIED = 0
# An hour's `state`.
QUEUED, DELIVERED, SUPERSEDED = range(3)

COLUMNS = ", ".join(CHANNELS)
_MEANS = ", ".join(f"{channel} REAL" for channel in CHANNELS)

# Ids follow the true order of events whatever the clock did. Minutes are found by id, as an
# index on their time would double what is written to the SD card.
TABLES = f"""
BEGIN;
CREATE TABLE minutes (
    id INTEGER PRIMARY KEY, stretch INTEGER NOT NULL, time INTEGER NOT NULL,
    corrected INTEGER NOT NULL DEFAULT 0, {_MEANS}
);
CREATE TABLE hours (
    id INTEGER PRIMARY KEY, stretch INTEGER NOT NULL, time INTEGER NOT NULL,
    state INTEGER NOT NULL DEFAULT {QUEUED},
    calibrated REAL, low REAL, high REAL, flags TEXT NOT NULL, model TEXT, {_MEANS}
);
CREATE INDEX hours_by_time ON hours (stretch, time);
CREATE INDEX hours_queued ON hours (id) WHERE state = {QUEUED};
CREATE TABLE notes (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class DamagedError(sqlite3.DatabaseError):
    """The file opens, but is not a sound store."""


def store_path(state_dir: Path, simulated: bool) -> Path:
    return state_dir / ("simulated.sqlite" if simulated else "record.sqlite")


def is_damage(error: Exception) -> bool:
    """Whether the file's content is at fault, as opposed to the disk or its permissions."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return isinstance(error, DamagedError) or code in (
        sqlite3.SQLITE_CORRUPT,
        sqlite3.SQLITE_NOTADB,
    )


def open_to_write(path: Path, durable: bool) -> sqlite3.Connection:
    """Open or create a store. A `durable` one keeps every change through a power cut."""
    path.parent.mkdir(parents=True, exist_ok=True)
    connection = sqlite3.connect(path, timeout=1)
    try:
        connection.execute("PRAGMA cache_size = -256")
        empty = not connection.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]
        if not empty:
            _check_format(connection, path)
            if connection.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
                raise DamagedError("it fails SQLite's check")
        connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'OFF'}")
        connection.execute("PRAGMA journal_mode = WAL")
        if empty:
            connection.executescript(TABLES)
    except BaseException:
        connection.close()
        raise
    return connection


def open_to_read(path: Path) -> sqlite3.Connection:
    """Open a store without writing anything, whether or not a node is using it."""
    if not Path(f"{path}-wal").exists():
        # With no log there is no writer, and making one would need a writable folder.
        return _reader(path, "immutable=1")
    try:
        return _reader(path, "")
    except sqlite3.OperationalError:
        # The log's shared index cannot be made on a full or read-only disk, where there is no
        # writer either. Exclusive mode without file locks keeps that index in memory.
        return _reader(path, "vfs=unix-none", locking="EXCLUSIVE")


def _reader(path: Path, option: str, locking: str = "NORMAL") -> sqlite3.Connection:
    connection = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro&{option}", uri=True)
    try:
        connection.execute(f"PRAGMA locking_mode = {locking}")
        _check_format(connection, path)
    except BaseException:
        connection.close()
        raise
    return connection


def _check_format(connection: sqlite3.Connection, path: Path) -> None:
    if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise DamagedError("it is not a Tyndall store")
    version = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise TyndallError(f"{path} has store format {version}: upgrade Tyndall to read it")
