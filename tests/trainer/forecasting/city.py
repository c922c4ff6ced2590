"""A synthetic city in which each kind of input has something of its own to tell."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from tyndall_tables.provenance import Provenance
from tyndall_trainer.forecasting.record import Record


def synthetic_city(days, seed=0):
    """Weekday traffic fills the air, the wind clears it, and plumes pass `upwind` first."""
    rng = np.random.default_rng(seed)
    times = pd.date_range("2025-01-06", periods=days * 24, freq="h", tz="UTC", name="time")

    def wandering(memory):
        return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=len(times)))

    wind = 2 * np.exp(0.7 * wandering(0.9))
    traffic = (times.day_of_week < 5) * np.exp(-((times.hour - 8) ** 2) / 8)
    city = 12 + 15 * traffic + lfilter([0.25], [1, -0.75], 50 / (0.5 + wind))
    plumes = 4 * wandering(0.7)

    def measured(values):
        series = pd.Series(values + rng.normal(0, 1, len(times)), times).clip(lower=0)
        return series.mask(rng.random(len(times)) < 0.05)

    series = Provenance(synthetic=True).attach(measured(city + plumes).rename("pm25"))
    neighbours = pd.DataFrame(
        {
            "upwind": measured(city + np.roll(plumes, -2)),
            "across town": measured(city + 4 * wandering(0.7)),
            "reads high": measured(1.5 * (city + 4 * wandering(0.7))),
        }
    )
    weather = pd.DataFrame(
        {
            "temperature": 10 + 4 * wandering(0.97),
            "humidity": (60 + 12 * wandering(0.9)).clip(5, 100),
            "wind_speed": wind,
        },
        times,
    )
    return Record(series, neighbours, Provenance(credits=("Made-up weather",)).attach(weather))
