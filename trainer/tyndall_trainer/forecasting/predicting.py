"""Forecasting from a record with a model file. TensorFlow plays no part."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import numpy as np
import pandas as pd

from tyndall_shared.arrays import Floats
from tyndall_shared.errors import TyndallError
from tyndall_shared.hours import FORECAST_HOURS
from tyndall_shared.runner import Forecast, Model
from tyndall_tables.windows import Windows
from tyndall_trainer.forecasting.record import Record, chunks

MAX_THREADS = 8


def predict(model: Model, record: Record, level: float) -> pd.DataFrame:
    """A row for each measured hour: `h1` to `h24`, then their intervals and chances, and flags."""
    if not record.series.count():
        raise TyndallError("the record has no values to forecast from")
    windows = record.windows(model.card.window_hours)
    result = run_model(model, windows, record.inputs, level)
    columns = {
        "h{}": result.value,
        "h{}_low": result.low,
        "h{}_high": result.high,
        "h{}_chance": result.exceedance,
    }
    hours_ahead = range(1, FORECAST_HOURS + 1)
    tables = [
        pd.DataFrame(values, windows.times, [name.format(ahead) for ahead in hours_ahead], float)
        for name, values in columns.items()
    ]
    provenance = record.provenance
    # Made-up readings stay labelled, in memory and in a file that is read again.
    labels = ["synthetic"] if provenance.synthetic else []
    flags = [" ".join([*each, *labels]) for each in result.flags]
    return provenance.attach(pd.concat(tables, axis=1).round(2).assign(flags=flags))


def run_model(
    model: Model, windows: Windows, inputs: Callable[[Windows], dict[str, Floats]], level: float
) -> Forecast:
    """`inputs` gives the neighbours and the weather for some of the windows."""

    def run(chunk: Windows) -> Forecast:
        return model.forecast(chunk.values, chunk.starts_s, level, **inputs(chunk))

    # The runtime works without the GIL. Each thread holds one chunk's inputs in memory.
    with ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_THREADS)) as pool:
        parts = list(pool.map(run, chunks(windows)))
    *arrays, flags = zip(*parts, strict=True)
    value, low, high, exceedance = map(np.concatenate, arrays)
    return Forecast(value, low, high, exceedance, list(chain.from_iterable(flags)))
