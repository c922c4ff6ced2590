"""The ways in which a live window falls short, imitated on whole ones."""

from dataclasses import replace

import numpy as np

from tyndall_shared.hours import WINDOW_HOURS
from tyndall_tables.windows import Windows
from tyndall_trainer.calibration.colocation import CORE

EVERY, EARLIER = slice(None), slice(None, -1)
TEMPERATURE, HUMIDITY = CORE.index("temperature"), CORE.index("humidity")

# Name: the hours and the channels that are lost.
OUTAGES: dict[str, tuple[slice, slice | list[int]]] = {
    "first_hour": (EARLIER, EVERY),
    "gaps": (slice(0, -1, 2), EVERY),
    "no_temperature": (EVERY, [TEMPERATURE]),
    "no_humidity": (EVERY, [HUMIDITY]),
    "no_climate": (EVERY, [TEMPERATURE, HUMIDITY]),
    "no_sizes": (EVERY, slice(len(CORE), None)),
}


def with_outage(windows: Windows, name: str) -> Windows:
    values = windows.values.copy()
    values[:, *OUTAGES[name]] = np.nan
    return replace(windows, values=values)


def with_random_outages(windows: Windows, rng: np.random.Generator) -> Windows:
    """Each window young, gappy, or without some channels since some hour."""
    count, hours = len(windows), np.arange(WINDOW_HOURS)
    kind = rng.integers(4, size=(count, 1))  # Young, gappy, and twice as often a lost channel.
    age = np.exp(rng.uniform(0, np.log(WINDOW_HOURS), (count, 1)))
    young = (kind == 0) & (hours < WINDOW_HOURS - age.astype(int))
    gappy = (kind == 1) & (rng.random((count, WINDOW_HOURS)) < 0.5) & (hours < hours[-1])
    since = (kind > 1) & (hours >= rng.integers(-2 * WINDOW_HOURS, WINDOW_HOURS, (count, 1)))
    channels = rng.random((count, 1, windows.values.shape[-1])) < 0.6
    channels[..., CORE.index("pm25")] = False
    lost = (young | gappy)[..., None] | (since[..., None] & channels)
    return replace(windows, values=np.where(lost, np.float32(np.nan), windows.values))
