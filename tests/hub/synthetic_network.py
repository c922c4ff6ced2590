"""A synthetic town: a grid of sites 1 km apart, under air that slopes and changes."""

import numpy as np
import pandas as pd

from tyndall_hub import corrections, publishing
from tyndall_hub.store import nodes, sites
from tyndall_hub.store.readings import Origin, add_columns

HOUR, DAY = 3600, 86400
START = 1_709_251_200  # 2024-03-01T00:00:00Z
DEGREES_PER_KM = 1 / 111.195


def places(side=4):
    """On the equator. Site `side * row + column` is `row` km north and `column` km east."""
    north, east = np.divmod(np.arange(side * side), side)
    return pd.DataFrame({"latitude": north, "longitude": east}) * DEGREES_PER_KM


def readings(days, side=4, slope=0.05, noise=0.05, seed=0):
    """[hour, site]. `slope` is the typical change of the logarithm over 1 km."""
    random, count = np.random.default_rng(seed), 24 * days

    def weather():
        return np.convolve(random.normal(size=count + 11), np.hanning(12), "valid")[:, None] / 2

    north, east = np.divmod(np.arange(side * side), side)
    logs = 0.4 * weather() + slope * (
        weather() * (north - side / 2) + weather() * (east - side / 2)
    )
    values = 15 * np.exp(logs + noise * random.normal(size=logs.shape))
    return pd.DataFrame(values.round(2), START + HOUR * np.arange(count))


def add(store, table, kind="imported", simulated=False, where=None, prefix="n", **more):
    """Store a table of readings as the nodes n0, n1 and so on. `more` are further columns."""
    where = places() if where is None else where
    ids = [f"{prefix}{site}{'.simulated' * simulated}" for site in table]
    source = nodes.TYNDALL if kind == "node" else nodes.IMPORT
    rows = table.stack().dropna().rename("pm25").rename_axis(["time", "node"]).to_frame()
    for name, each in more.items():
        rows[name] = pd.DataFrame(each, table.index, table.columns).stack()
    with store.write() as db:
        keys = dict(zip(table, nodes.register(db, ids, source).values(), strict=True))
        if kind == "reference":
            corrections.describe_nodes(db, {key: {"role": kind} for key in keys.values()})
        own_sites = zip(table, sites.register(db, ids).values(), strict=True)
        described = {key: {**where.loc[site], "privacy": "exact"} for site, key in own_sites}
        corrections.describe_sites(db, described)
        rows = rows.reset_index()
        add_columns(db, dict(rows.assign(node=rows.node.map(keys))), Origin.SOURCE)
    publishing.update(store)
    return keys


def end_of(table):
    return int(table.index[-1]) + HOUR
