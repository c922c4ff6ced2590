"""Time `tyndall convert` on a year at 1 Hz, and on ten times the rows of usual files.

python -m benchmarks.reading [--days 365] [--stamps iso|local] [--folder DIR]
python -m benchmarks.reading --nodes 1000    times `tyndall-hub import` on their year instead

The year takes about 3 GB in the folder while it runs. Peak memory is measured as on Linux.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tyndall_shared.channels import CHANNELS
from tyndall_shared.hours import TIME_FORMAT
from tyndall_tables.readers.options import ReadOptions
from tyndall_tables.readers.tables import read_hourly

ZONE = "Europe/Rome"
DAY_FORMATS = {"iso": "%Y-%m-%dT", "local": "%d/%m/%Y "}


def write_log(path: Path, days: int, step_s: int, stamps: str) -> int:
    """An SPS30's and an SHT85's twelve channels, stamped in UTC or by a local wall clock."""
    rng, per_day = np.random.default_rng(0), 86400 // step_s
    noise = pd.DataFrame(rng.uniform(5, 40, (per_day, len(CHANNELS))))
    cells = pa.array(noise.to_csv(header=False, index=False, float_format="%.2f").splitlines())
    suffix = "Z," if stamps == "iso" else ","
    clocks = pa.array(pd.date_range(0, periods=86400, freq="s").strftime(f"%H:%M:%S{suffix}"))
    with path.open("w") as log:
        log.write(",".join(["timestamp", *CHANNELS]) + "\n")
        for day in pd.date_range("2021-01-13", periods=days, tz="UTC"):
            times = pd.date_range(day, periods=per_day, freq=f"{step_s}s")
            wall = times.tz_convert("UTC" if stamps == "iso" else ZONE).tz_localize(None)
            which, dates = pd.factorize(wall.normalize())
            dates = pa.array(dates.strftime(DAY_FORMATS[stamps])).take(which)
            seconds = (wall - wall.normalize()).seconds.to_numpy()
            parts = (dates, clocks.take(seconds), cells.take(rng.permutation(per_day)))
            lines = pc.binary_join_element_wise(*(part.cast(pa.string()) for part in parts), "")
            log.write("\n".join(lines.to_pylist()) + "\n")
    return days * per_day


def time_the_command(path: Path, rows: int) -> None:
    out = path.with_name("hourly.csv")
    cost = cost_of("tyndall_trainer", "convert", path, "--timezone", ZONE, "--out", out)
    size_gb, hours = path.stat().st_size / 1e9, len(pd.read_csv(out))
    print(f"{rows:,} rows, {size_gb:.2f} GB, to {hours:,} hours: {cost}")


def time_the_import(folder: Path, nodes: int, days: int) -> None:
    """Synthetic hours, in a wide table and as raw values in a long one. Publishing is included."""
    rng, ids = np.random.default_rng(0), [f"s{number}" for number in range(nodes)]
    with (folder / "wide.csv").open("w") as wide, (folder / "long.csv").open("w") as long:
        for number, day in enumerate(pd.date_range("2021-01-01", periods=days, tz="UTC")):
            times = pd.date_range(day, periods=24, freq="h").strftime(TIME_FORMAT).rename("time")
            table = pd.DataFrame(rng.gamma(3, 4, (24, nodes)).round(1), times, ids)
            table.to_csv(wide, header=not number)
            rows = table.stack().rename_axis(["time", "node"]).to_frame("pm25_raw")
            rows.assign(temperature=15.5, humidity=60.5).to_csv(long, header=not number)
    for shape in ("wide", "long"):
        path, store = folder / f"{shape}.csv", folder / f"{shape}.sqlite"
        cost = cost_of("tyndall_hub", "import", path, "--store", store)
        print(f"{nodes * days * 24:,} hours in a {shape} table: {cost}")


def cost_of(module: str, *arguments: str | Path) -> str:
    start = time.monotonic()
    _, status, usage = os.wait4(subprocess.Popen([sys.executable, "-m", module, *arguments]).pid, 0)
    if status:
        sys.exit(f"{arguments[0]} failed")
    return (
        f"{time.monotonic() - start:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} s of CPU, "
        f"{usage.ru_maxrss / 2**20:.2f} GiB at most"
    )


def reading_cpu_s(path: Path) -> float:
    """Without the interpreter's start, which would flatter the ratio."""
    start = time.process_time()
    read_hourly([path], ReadOptions(timezone=ZONE, stamp="start"), lambda _: None)
    return time.process_time() - start


def time_the_scaling(path: Path) -> None:
    for step_s, days in ((3600, 365), (60, 60)):
        for stamps in DAY_FORMATS:
            runs = [
                (write_log(path, n * days, step_s, stamps), reading_cpu_s(path)) for n in (1, 10)
            ]
            (few, short_s), (many, long_s) = runs
            print(
                f"{stamps} stamps every {step_s} s: {few:,} rows in {short_s:.2f} s of CPU, "
                f"{many:,} in {long_s:.2f} s, {long_s / short_s:.1f} times as long"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=365, help="of the log at 1 Hz")
    parser.add_argument("--stamps", choices=DAY_FORMATS, default="iso")
    parser.add_argument("--folder", type=Path, help="default: the system's temporary folder")
    parser.add_argument("--nodes", type=int, help="time the hub's import of so many")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        if options.nodes:
            time_the_import(Path(folder), options.nodes, options.days)
            return
        path = Path(folder) / "log.csv"
        time_the_command(path, write_log(path, options.days, 1, options.stamps))
        time_the_scaling(path)


if __name__ == "__main__":
    main()
