"""Minutes, hours and the queue of hours that the broker has yet to acknowledge."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tyndall_device.record.database import MINUTES_IN_MEMORY, Database, Statement
from tyndall_device.record.minutes import Means, Minute
from tyndall_device.record.schema import COLUMNS, DELIVERED, QUEUED, SUPERSEDED, VERIFIED
from tyndall_shared.channels import CHANNELS
from tyndall_shared.flags import Flag
from tyndall_shared.hours import HOUR_S

_SLOTS = ", ".join("?" * len(CHANNELS))
_HOUR = f"stretch, time, calibrated, low, high, flags, model, {COLUMNS}"


class Estimate(NamedTuple):
    """Calibrated PM2.5 and its interval [µg/m³], and the id of the model that gave it."""

    pm25: float | None = None
    low: float | None = None
    high: float | None = None
    flags: tuple[Flag, ...] = ()
    model: str | None = None


class Hour(NamedTuple):
    stretch: int
    start_s: int
    estimate: Estimate
    means: Means


def means_of(values: Sequence[Any], channels: Sequence[str] = CHANNELS) -> Means:
    return {name: value for name, value in zip(channels, values, strict=True) if value is not None}


def set_note(name: str, value: object) -> Statement:
    return "REPLACE INTO notes VALUES (?, ?)", (name, value)


class Store:
    def __init__(self, database: Database) -> None:
        self.database = database

    def note(self, name: str) -> Any:
        """A single value that must outlast a restart, or None."""
        rows = self.database.query("SELECT value FROM notes WHERE name = ?", name)
        return rows[0][0] if rows else None

    def add_minute(self, stretch: int, minute: Minute) -> None:
        """Append a minute, unless it is empty or its time is taken."""
        latest = self.latest_minute(stretch)
        if minute.means and (latest is None or minute.start_s > latest.start_s):
            insert = f"INSERT INTO minutes (stretch, time, {COLUMNS}) VALUES (?, ?, {_SLOTS})"
            self.database.query(insert, stretch, minute.start_s, *map(minute.means.get, CHANNELS))

    def latest_minute(self, stretch: int | None = None) -> Minute | None:
        """The last minute of that stretch, or of any."""
        rows = self.database.query(
            f"SELECT time, {COLUMNS} FROM minutes WHERE stretch = ifnull(?, stretch) "
            "ORDER BY id DESC LIMIT 1",
            stretch,
        )
        return Minute(rows[0][0], means_of(rows[0][1:])) if rows else None

    def expire_minutes(self, keep: int) -> None:
        """Keep the newest `keep`. Going by count leaves a wrong clock no way to erase data."""
        keep = min(keep, MINUTES_IN_MEMORY) if self.database.in_memory else keep
        self.database.query(
            "DELETE FROM minutes WHERE id <= (SELECT max(id) FROM minutes) - ?", keep
        )

    def add_hour(self, hour: Hour | None, last_minute_id: int) -> None:
        """Queue an hour, if there is one, and mark the minutes up to its last as summed up."""
        statements = [set_note("summed_up_to", last_minute_id)]
        if hour:
            pm25, low, high, flags, model = hour.estimate
            row = (hour.stretch, hour.start_s, pm25, low, high, " ".join(flags), model)
            insert = f"INSERT INTO hours ({_HOUR}) VALUES (?, ?, ?, ?, ?, ?, ?, {_SLOTS})"
            statements.append((insert, (*row, *map(hour.means.get, CHANNELS))))
        self.database.change(*statements)

    def hours_up_to(self, stretch: int, start_s: int, count: int) -> list[Hour | None]:
        """The `count` hours that end with the one at `start_s`, oldest first."""
        starts = range(start_s - (count - 1) * HOUR_S, start_s + 1, HOUR_S)
        rows = self.database.query(
            f"SELECT {_HOUR} FROM hours WHERE stretch = ? AND time BETWEEN ? AND ?",
            *(stretch, starts.start, start_s),
        )
        found = {hour.start_s: hour for hour in map(_hour, rows)}
        return [found.get(start) for start in starts]

    def next_queued(self) -> tuple[int, Hour] | None:
        """The oldest undelivered hour, with its id."""
        rows = self.database.query(
            f"SELECT id, {_HOUR} FROM hours WHERE state = {QUEUED} ORDER BY id LIMIT 1"
        )
        return (rows[0][0], _hour(rows[0][1:])) if rows else None

    def queued(self) -> int:
        return int(self.database.query(f"SELECT count(*) FROM hours WHERE state = {QUEUED}")[0][0])

    def mark_delivered(self, hour_id: int) -> None:
        self.database.query(
            f"UPDATE hours SET state = {DELIVERED} WHERE id = ? AND state = {QUEUED}", hour_id
        )

    def retime(self, stretch: int, shift_s: int, also: Statement) -> None:
        """Move a doubtful stretch's minutes to their true times, and have their hours redone.

        Minutes whose true time is already taken, and hours whose minutes have expired, stay
        doubtful. `also` is carried out in the same transaction.
        """
        latest = self.latest_minute(VERIFIED)
        movable = "stretch = ? AND time > ?"
        which = (stretch, latest.start_s - shift_s if latest else -1)
        [(first_id, first_s)] = self.database.query(
            f"SELECT min(id), min(time) FROM minutes WHERE {movable}", *which
        )
        if first_id is None:
            self.database.change(also)
            return
        self.database.change(
            (
                f"UPDATE minutes SET stretch = {VERIFIED}, time = time + ?, corrected = ? "
                f"WHERE {movable}",
                (shift_s, shift_s != 0, *which),
            ),
            (
                f"UPDATE hours SET state = {SUPERSEDED} WHERE stretch = ? AND time > ?",
                (stretch, first_s - HOUR_S // 4),
            ),
            set_note("summed_up_to", min(self.note("summed_up_to") or 0, first_id - 1)),
            also,
        )

    def discredit(self, from_s: float, stretch: int) -> None:
        """Move what was taken as verified, from `from_s` on, into a doubtful stretch."""
        demote = f"SET stretch = ? WHERE stretch = {VERIFIED} AND time > ?"
        self.database.change(
            (f"UPDATE minutes {demote}", (stretch, from_s - 60)),
            (f"UPDATE hours {demote}", (stretch, from_s - HOUR_S)),
        )


def _hour(row: Sequence[Any]) -> Hour:
    stretch, start_s, pm25, low, high, flags, model, *means = row
    estimate = Estimate(
        pm25, low, high, tuple(flag for flag in Flag if flag in flags.split()), model
    )
    return Hour(stretch, start_s, estimate, means_of(means))
