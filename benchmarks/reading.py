"""Time `tyndall convert` on a year at 1 Hz, and on ten times the rows of usual files.

python -m benchmarks.reading [--days 365] [--stamps iso|local] [--folder DIR]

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
    command = [sys.executable, "-m", "tyndall_trainer", "convert", path, "--timezone", ZONE]
    start = time.monotonic()
    _, status, usage = os.wait4(subprocess.Popen([*command, "--out", out]).pid, 0)
    if status:
        sys.exit("the conversion failed")
    print(
        f"{rows:,} rows, {path.stat().st_size / 1e9:.2f} GB, to {len(pd.read_csv(out)):,} hours: "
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
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        path = Path(folder) / "log.csv"
        time_the_command(path, write_log(path, options.days, 1, options.stamps))
        time_the_scaling(path)


if __name__ == "__main__":
    main()
