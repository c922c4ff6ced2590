"""A node's present forecast: the hub's own, or else the one that the node published."""

from datetime import datetime
from typing import Any, Literal, NamedTuple

import numpy as np
import sqlalchemy as sa

from tyndall_hub.store import forecasts, nodes
from tyndall_shared.arrays import Floats
from tyndall_shared.hours import FORECAST_HOURS, HOUR_S

VALUES = ("pm25", "pm25_low", "pm25_high", "exceedance")
STORED = np.dtype("<f4")
# From the start of its last known hour. The next is due after two hours, and takes a few minutes.
LIFE_S = 2 * HOUR_S + 15 * 60


class Outlook(NamedTuple):
    """The 24 hours after the one that began at `time_s`.

    `hours` is [hour ahead, `VALUES`], where `exceedance` is the chance of being above `level`.
    `neighbours` is how many informed it. One with `weather` must be shown with Open-Meteo's credit.
    """

    time_s: int
    source: Literal["hub", "node"]
    model: str | None
    flags: list[str]
    level: float
    neighbours: int
    weather: bool
    hours: Floats

    @property
    def starts_s(self) -> range:
        return range(self.time_s + HOUR_S, self.time_s + (FORECAST_HOURS + 1) * HOUR_S, HOUR_S)

    def row(self, key: int) -> dict[str, Any]:
        columns = self._asdict() | {"site": key, "flags": " ".join(self.flags)}
        columns["time"] = columns.pop("time_s")
        return columns | {"hours": self.hours.astype(STORED).tobytes()}


def last_hour(now_s: float) -> int:
    """The start of the newest hour that has ended."""
    return int(now_s) // HOUR_S * HOUR_S - HOUR_S


def current(db: sa.Connection, node: nodes.Node, now_s: float) -> Outlook | None:
    """None if the node has no forecast that is still current."""
    recent = [
        each for each in (last_hour(now_s), last_hour(now_s) - HOUR_S) if now_s < each + LIFE_S
    ]
    row = forecasts.newest(db, node.key, recent)
    if not row or row["source"] != "hub":
        return published(nodes.published_forecasts(db, [node.key]).get(node.key), now_s)
    return Outlook(
        time_s=row["time"],
        flags=row["flags"].split(),
        hours=np.frombuffer(row["hours"], STORED).reshape(FORECAST_HOURS, len(VALUES)),
        **{name: row[name] for name in ("source", "model", "level", "neighbours", "weather")},
    )


def published(payload: nodes.JsonObject | None, now_s: float) -> Outlook | None:
    """A node's `forecast` payload, unless it is void, expired or of an unverified time."""
    if not payload or not payload["time"] or len(payload["hours"]) != FORECAST_HOURS:
        return None
    time_s = int(datetime.fromisoformat(payload["time"]).timestamp())
    if "clock_unverified" in payload["flags"] or not time_s <= now_s < time_s + LIFE_S:
        return None
    values = np.array([[hour[name] for name in VALUES] for hour in payload["hours"]], np.float32)
    level = payload["level"] or 0.0
    return Outlook(time_s, "node", payload["model"], payload["flags"], level, 0, False, values)
