"""What the collector last said about itself."""

from typing import Any

import sqlalchemy as sa

from tyndall_hub.store import notes

# A running collector writes its status twice a minute.
STALE_S = 180


def get(db: sa.Connection) -> dict[str, Any]:
    """Empty if no collector has ever run."""
    return dict(notes.get(db, "collector", {}))


def put(db: sa.Connection, status: dict[str, Any], now_s: int) -> None:
    notes.put(db, "collector", status | {"time_s": now_s})


def is_connected(db: sa.Connection, now_s: float) -> bool:
    """Whether a collector is running and has its broker."""
    status = get(db)
    return bool(status and now_s - status["time_s"] < STALE_S and status["connected"])
