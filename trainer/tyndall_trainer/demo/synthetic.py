"""A synthetic co-location. It shows the product at work, and proves nothing about accuracy."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from tyndall_tables.provenance import Provenance


def synthetic_colocation(
    days: int, seed: int = 0, start: str | pd.Timestamp = "2025-03-01"
) -> pd.DataFrame:
    """An hourly table in which particles swell with humidity, and both instruments err and stop."""
    rng, count = np.random.default_rng(seed), days * 24
    times = pd.date_range(start, periods=count, freq="h", tz="UTC", name="time")
    hour = 2 * np.pi * times.hour.to_numpy() / 24

    def weather(memory_h: float) -> np.typing.NDArray[np.float64]:
        kept = np.exp(-1 / memory_h)
        return np.asarray(lfilter([np.sqrt(1 - kept**2)], [1, -kept], rng.normal(size=count)))

    afternoon = np.cos(hour - 2 * np.pi * 15 / 24)
    temperature = 14 + 5 * afternoon + 4 * weather(72)
    humidity = np.clip(62 - 18 * afternoon + 11 * weather(30), 15, 99)
    true_pm25 = 17 * np.exp(0.5 * weather(36) + 0.15 * weather(2) + 0.25 * np.cos(2 * hour + 2))

    wet = np.minimum(humidity, 95)
    growth = 1 + 0.2 * wet / (100 - wet)
    fog = 1 + (humidity > 88) * rng.exponential(0.8, count)
    pm25 = 0.8 * true_pm25**1.05 * growth * fog * np.exp(0.06 * weather(1) + 0.05 * weather(200))
    table = pd.DataFrame(
        {
            "pm25": pm25,
            "temperature": temperature,
            "humidity": humidity,
            "pm1": pm25 * 0.9 / fog**0.3 * rng.normal(1, 0.02, count),
            "pm10": pm25 * 1.1 * fog**0.2 * rng.normal(1, 0.02, count),
            "reference": true_pm25 + rng.normal(0, 1.5, count),
        },
        times,
    ).round(2)
    table.loc[rng.random(count) < 0.03, "reference"] = np.nan
    power_cut = lfilter(np.ones(5), 1, rng.random(count) < 0.003) > 0
    table.loc[power_cut, table.columns.drop("reference")] = np.nan
    Provenance(synthetic=True).attach(table)
    return table
