"""What the collector last said about itself."""

import time
from typing import Any

import sqlalchemy as sa

from tyndall_hub.store import source_status
from tyndall_hub.store.nodes import TYNDALL

is_connected = source_status.has_broker


def get(db: sa.Connection) -> dict[str, Any]:
    """Empty if no collector has ever run."""
    if not (status := source_status.every(db, time.time()).get(TYNDALL)):
        return {}
    names = ("problem", "dropped", "last_dropped", "nodes_with_gaps", "time_s")
    return {"connected": status.listening} | {name: getattr(status, name) for name in names}
