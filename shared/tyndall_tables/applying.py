"""Calibrating an hourly table with a model file. TensorFlow plays no part."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tyndall_shared.builtin import suits
from tyndall_shared.channels import CLIMATE
from tyndall_shared.errors import TyndallError
from tyndall_shared.flags import Flag
from tyndall_shared.makes import default_scale, make_of, product_of
from tyndall_shared.runner import Model
from tyndall_tables.provenance import Provenance
from tyndall_tables.windows import cut_windows, unix_seconds


def apply(model: Model, table: pd.DataFrame) -> pd.DataFrame:
    """A row for every hour that has PM2.5, from that hour and earlier ones alone."""
    if "pm25" not in table or not table["pm25"].count():
        raise TyndallError("the table has no pm25 column, or no values in it")
    windows = cut_windows(table, model.card.channels, model.card.window_hours)
    result = model.calibrate(windows.values, windows.starts_s)
    values = {"pm25": result.pm25, "pm25_low": result.low, "pm25_high": result.high}
    calibrated = pd.DataFrame(values, windows.times, dtype=float).round(2)
    # Made-up readings stay labelled, in memory and in a file that is read again.
    calibrated.attrs = table.attrs
    sensor = Provenance.of(table)
    labels: list[str] = [Flag.OTHER_MAKE] * (not suits(model.card, sensor.make, sensor.scale))
    labels += ["synthetic"] * sensor.synthetic
    codes, sets = result.flag_sets
    return calibrated.assign(
        pm25_raw=table["pm25"],
        flags=np.array([" ".join([*raised, *labels]) for raised in sets], object)[codes],
        **{name: table[name] for name in CLIMATE if name in table},
        model=model.id,
    )


def by_make(table: pd.DataFrame) -> list[pd.DataFrame]:
    """The hours of each make, where a sensor was exchanged for another. Else just the table."""
    whole = Provenance.of(table)
    labels = [label for label in whole.labels if label.column == "sensor"]
    if whole.make or not labels or "pm25" not in table or not table["pm25"].count():
        return [table]
    starts_s, names = unix_seconds(table.index), np.full(len(table), "", object)
    for label in sorted(labels, key=lambda label: label.start_s):
        names[(starts_s >= label.start_s) & (starts_s < label.end_s)] = label.text
    makes = pd.Series(names).map({name: make_of(name) for name in set(names)}).to_numpy()
    parts = []
    for make in dict.fromkeys(makes[table["pm25"].notna()]):
        products = {product_of(name) for name in set(names[makes == make])}
        product = products.pop() if len(products) == 1 else None
        scale = whole.scale if default_scale(make) else None
        own = replace(whole, make=make or None, product=product or None, scale=scale)
        parts.append(own.attach(table[makes == make].copy()))
    return parts
