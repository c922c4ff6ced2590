"""The record as the rest of the node sees it: each subject's queries, and the folder's lock."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tyndall_device.record.database import Database
from tyndall_device.record.delivery import DeliveryQueue
from tyndall_device.record.hours import Hours
from tyndall_device.record.minutes import Minutes
from tyndall_device.record.queries import Notes
from tyndall_device.record.time_corrections import TimeCorrections
from tyndall_shared.errors import TyndallError


class Store:
    def __init__(self, database: Database) -> None:
        self.minutes = Minutes(database)
        self.hours = Hours(database)
        self.delivery = DeliveryQueue(database)
        self.corrections = TimeCorrections(database)
        self.notes = Notes(database)


@contextmanager
def lock_state_dir(state_dir: Path) -> Iterator[None]:
    """Lock the folder itself, which works on a full or read-only disk and ends with the process."""
    try:
        state_dir.mkdir(parents=True, exist_ok=True)
        folder = os.open(state_dir, os.O_RDONLY)
    except OSError as error:
        raise TyndallError(
            f"cannot use {state_dir} as the state folder: {error.strerror}"
        ) from error
    try:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise TyndallError(
                f"another node is already running on {state_dir}; stop it, or use --state-dir"
            ) from error
        yield
    finally:
        os.close(folder)
