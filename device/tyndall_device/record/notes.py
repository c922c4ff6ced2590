"""Single values that must outlast a restart, each under a name."""

from typing import Any

from tyndall_device.record.database import Statement
from tyndall_device.record.schema import SUMMED_NOTE
from tyndall_device.record.sql import Queries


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
