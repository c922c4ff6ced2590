"""A network's hours are the same in whichever shape and order its table has them."""

import numpy as np
import pandas as pd
import pytest

from tyndall_tables.readers.load import delimited
from tyndall_tables.readers.network import read_network
from tyndall_tables.readers.options import ReadOptions


@pytest.mark.parametrize("seed", range(4))
def test_any_shape_gives_the_same_hours(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 3000)
    random = np.random.default_rng(seed)
    times = pd.date_range("2024-10-24 05:00", periods=120, freq="h", tz="Europe/Rome", name="time")
    wide = pd.DataFrame(random.gamma(3, 4, (120, 3)).round(1), times, ["a", "b", "-c"])
    wide = wide.mask((random.random(wide.shape) < 0.2) & (times.hour != 2)[:, None])
    wide.iloc[:4, 1] = 999.9
    by_time = wide.stack().dropna().rename("pm25").rename_axis(["time", "node"]).reset_index("node")
    by_node = by_time.sort_values("node", kind="stable")
    shuffled = pd.concat([by_time[12:]] * 2).sample(frac=1, random_state=seed)
    local, absolute = "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M%z"
    shapes = [(each, local) for each in (wide, wide[::-1], by_time, by_node, by_node[::-1])]
    for table, form in [*shapes, (pd.concat([by_time[:12], shuffled]), absolute)]:
        table.to_csv(tmp_path / "in.csv", date_format=form)
        options = ReadOptions(timezone="Europe/Rome")
        found = list(read_network([tmp_path / "in.csv"], options, None, None, print))
        assert {each.node: each.hours.pm25.to_dict() for each in found} == {
            node: {int(time.timestamp()): value for time, value in wide[node].dropna().items()}
            for node in wide
        }
