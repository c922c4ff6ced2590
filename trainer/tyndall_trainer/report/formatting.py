"""Figures and names as the reports and the terminal show them."""

import math
import re
from collections.abc import Collection

MAX_LEGEND_NAME = 16


def number(value: float | None, digits: int = 1) -> str:
    if value is None or not math.isfinite(value):
        return "–"
    return f"{value:z,.{digits}f}".replace("-", "−")


def percent(share: float | None) -> str:
    return "–" if share is None or not math.isfinite(share) else f"{number(100 * share, 0)} %"


def significant(value: float) -> str:
    return f"{value:z.4g}".replace("-", "−")


def short_names(names: Collection[str]) -> dict[str, str]:
    """Long names without the words that they all share, and cut to fit a legend."""
    if max(map(len, names)) <= MAX_LEGEND_NAME:
        return {name: name for name in names}
    words = [re.split(r"[\s_.-]+", name) for name in names]
    shared = set.intersection(*map(set, words)) if len(names) > 1 else set()
    short = [" ".join(w for w in each if w not in shared)[:MAX_LEGEND_NAME] for each in words]
    if not all(short) or len(set(short)) < len(short):
        short = [f"unit {position}" for position in range(1, len(names) + 1)]
    return dict(zip(names, short, strict=True))
