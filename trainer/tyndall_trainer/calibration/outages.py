"""The ways in which a live window falls short, imitated on whole ones."""

from dataclasses import replace

import numpy as np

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
