"""Each node as it is now, and the network's air in one sentence."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from statistics import fmean, median_high
from typing import Any, Literal

from tyndall_hub.store import Store, hours, nodes
from tyndall_hub.web.views.base import View, number, numbers, real_if_any, utc_datetime
from tyndall_hub.web.views.indices import Index, nowcast_aqi, rate
from tyndall_hub.web.views.trouble import Trouble, troubles
from tyndall_shared.hours import HOUR_S

# A node reports each minute. An hour can only be known once it has ended, and often comes late.
STATE_STALE_S = 15 * 60
HOUR_STALE_S = 2 * HOUR_S
# A change over three hours is a trend if it passes both [µg/m³, share].
MIN_TREND, MIN_TREND_SHARE = 3.0, 0.2

Trend = Literal["rising", "steady", "falling"]


class Present(View):
    """A node's newest reading. Concentrations are in µg/m³."""

    id: str
    name: str
    kind: str
    simulated: bool
    latitude: float | None
    longitude: float | None
    time: datetime | None
    """The end of the 60 minutes that the reading covers."""
    stale: bool
    """The reading is too old to describe the air now, or there is none."""
    pm25: float | None
    pm25_low: float | None
    pm25_high: float | None
    pm25_raw: float | None
    temperature: float | None
    humidity: float | None
    flags: list[str]
    aqi: int | None
    """The US AQI of the NowCast. Null with the European index."""
    level: int | None
    """From 0 to 5 on the chosen index. Null if the value is missing, stale or in doubt."""
    category: str | None
    """The level's name."""
    ahead_of_aqi: bool
    """The US level is that of `pm25`, because `aqi` is missing or lags behind unhealthy air."""
    trend: Trend | None
    """Against about three hours before."""
    last_24_hours: list[float | None]
    """Oldest first."""
    trouble: str | None
    """What is wrong with the node, in a few words."""
    doubtful: bool
    """The node is paused, stuck or drifting, so its value may be wrong."""
    retired: bool


@dataclass(frozen=True)
class Overall:
    """The trusted, current readings taken together."""

    sentence: str
    # How many nodes are at each level, and at none.
    counts: Counter[int | None]
    worst_level: int | None
    advice_is_local: bool = False


def present(
    store: Store, index: Index, now_s: float, only: nodes.Node | None = None
) -> list[Present]:
    """Every node that is not retired, worst air first, or `only` that one."""
    end_s = int(now_s) // HOUR_S * HOUR_S
    with store.read() as db:
        known = [only] if only else nodes.every(db)
        keys = [node.key for node in known]
        days = numbers(hours.wide(db, end_s - 24 * HOUR_S, end_s, keys=keys).T)
        quiet = [node.key for node in known if not _is_live(node, now_s)]
        latest = hours.latest(db, keys=quiet)
        trouble = troubles(db, known)
    found = [
        _present(node, latest.get(node.key), day, trouble[node.key], index, now_s)
        for node, day in zip(known, days, strict=True)
    ]
    shown = (each for each in found if only or not each.retired)
    return sorted(shown, key=severity, reverse=True)


def _is_live(node: nodes.Node, now_s: float) -> bool:
    return bool(node.state) and now_s - (node.state_heard_s or 0) <= STATE_STALE_S


def severity(node: Present) -> tuple[int, bool, float, float]:
    level = -1 if node.level is None else node.level
    aqi = math.inf if node.ahead_of_aqi else node.aqi or 0
    return level, not node.stale, aqi, -1.0 if node.pm25 is None else node.pm25


def _present(
    node: nodes.Node,
    last_hour: dict[str, Any] | None,
    day: list[float | None],
    trouble: Trouble,
    index: Index,
    now_s: float,
) -> Present:
    reading, time_s, stale = _newest(node, last_hour, now_s)
    values = {name: number(reading.get(name)) for name in hours.USUAL if name != "flags"}
    pm25, rating, trend = values["pm25"], None, None
    if pm25 is not None and not stale and not trouble.doubtful:
        # The node's own AQI holds even while the hub still lacks some of its hours.
        aqi = nowcast_aqi(day) if reading.get("aqi") is None else reading["aqi"]
        rating, trend = rate(index, pm25, aqi), _trend(pm25, day[-4:-2])
    return Present(
        id=node.id,
        name=node.name,
        kind=node.kind,
        simulated=node.simulated,
        latitude=node.latitude,
        longitude=node.longitude,
        time=None if time_s is None else utc_datetime(time_s),
        stale=stale,
        **values,
        flags=reading.get("flags", []),
        aqi=rating.aqi if rating else None,
        level=rating.level if rating else None,
        category=index.levels[rating.level].name if rating else None,
        ahead_of_aqi=bool(rating and rating.ahead_of_aqi),
        trend=trend,
        last_24_hours=day,
        trouble=trouble.label,
        doubtful=trouble.doubtful,
        retired=trouble.retired,
    )


def _newest(
    node: nodes.Node, last_hour: dict[str, Any] | None, now_s: float
) -> tuple[dict[str, Any], int | None, bool]:
    """The later of the node's state and that hour, with its time and whether it is stale."""
    end_s = last_hour["time"] + HOUR_S if last_hour else 0
    if node.state and (node.state_heard_s or 0) >= end_s:
        return node.state, node.state_heard_s, not _is_live(node, now_s)
    if not last_hour:
        return {}, None, True
    flags = (last_hour["flags"] or "").split()
    # An hour that has not begun comes from a wrong clock or time zone, and its true age is unknown.
    current = last_hour["time"] <= now_s <= end_s + HOUR_STALE_S
    return last_hour | {"flags": flags}, end_s, not current


def _trend(pm25: float, earlier: Sequence[float | None]) -> Trend | None:
    known = [value for value in earlier if value is not None]
    if not known:
        return None
    before = fmean(known)
    if abs(pm25 - before) <= max(MIN_TREND, MIN_TREND_SHARE * before):
        return "steady"
    return "rising" if pm25 > before else "falling"


def overall(every: Sequence[Present], index: Index) -> Overall:
    counts = Counter(node.level for node in real_if_any(every))
    levels = [level for level in counts.elements() if level is not None]
    if not levels:
        return Overall("No sensor has a current reading", counts, None)
    usual, worst = median_high(levels), max(levels)
    usual_name, worst_name = (index.levels[each].name.lower() for each in (usual, worst))
    if usual < worst:
        places = "one place" if counts[worst] == 1 else f"{counts[worst]} places"
        sentence = f"The air is mostly {usual_name}, and {worst_name} in {places}"
        if 2 * counts[usual] <= len(levels):
            sentence = f"The air varies, and is {worst_name} in {places}"
        return Overall(sentence, counts, worst, advice_is_local=True)
    if min(levels) < usual:
        share = "most" if 2 * counts[usual] > len(levels) else "half of the"
        return Overall(f"The air is {usual_name} in {share} places", counts, worst)
    return Overall(f"The air is {usual_name}", counts, worst)
