"""`tyndall-hub report` and `summary` for a synthetic city's last year.

python -m benchmarks.report [--sites 100] [--years 2] [--store STORE]

With two years, the report also reads the year before. A store that exists is used as it is.
"""

import argparse
import os
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.hub_store import fill
from tyndall_hub.store import Store, nodes

TARGET_S = 15


def timed(*arguments: object) -> tuple[float, float, float]:
    """Wall and CPU seconds, and peak memory [MiB], of the whole command."""
    command = [sys.executable, "-m", "tyndall_hub", *map(str, arguments)]
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    started = time.perf_counter()
    _, status, used = os.wait4(
        os.posix_spawn(command[0], command, os.environ, file_actions=quiet), 0
    )
    if status:
        raise SystemExit(f"{' '.join(command)} failed")
    return time.perf_counter() - started, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, default=100)
    parser.add_argument("--years", type=int, default=2)
    parser.add_argument("--store")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        location = options.store or Path(folder) / "hub.sqlite"
        if not (child := os.fork()):  # Or the commands' peak memory would start from this one's.
            with Store(location) as store:
                with store.read() as db:
                    empty = not nodes.keys(db)
                if empty:
                    fill(store, options.sites, options.years * 8760)
            os._exit(0)
        os.waitpid(child, 0)
        last = datetime.now(UTC).date() - timedelta(1)
        year, quarter = (("--from", last - timedelta(days), "--to", last) for days in (364, 90))
        report = "report", "--out", Path(folder) / "report"
        print("| Command | Wall, s | CPU, s | Memory, MiB |\n|---|--:|--:|--:|")
        for name, arguments in {
            "Finding the record's faults, which a running hub has done": ["alerts"],
            f"`report` on a year (target for 100 sites: {TARGET_S} s)": [*report, *year],
            "`report` on a quarter": [*report, *quarter],
            "`summary --by period` on a year": ["summary", "--by=period", *year],
            "`summary --by day --out` on a year": [
                *("summary", "--by=day", *year, "--out", Path(folder) / "days.csv")
            ],
        }.items():
            wall_s, cpu_s, memory = timed(*arguments, "--store", location)
            print(f"| {name} | {wall_s:.1f} | {cpu_s:.1f} | {memory:.0f} |", flush=True)


if __name__ == "__main__":
    main()
