"""Recalibrating a whole record: its time and memory, a kill, and a collector's wait meanwhile.

python -m benchmarks.record STORE      after `python -m benchmarks.hub_store STORE`
"""

import argparse
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import sqlalchemy as sa

from tyndall_hub.store import Store, changes, hours, nodes, readings
from tyndall_hub.store.readings import Reading
from tyndall_shared.hours import HOUR_S

HUB = str(Path(sys.executable).with_name("tyndall-hub"))


def collect(store: Store, stop: threading.Event, waits_s: list[float]) -> None:
    """Store a reading each second, as a collector would."""
    with store.write() as db:
        [key] = nodes.register(db, ["collecting"]).values()
    while not stop.wait(1):
        began = time.monotonic()
        with store.write() as db:
            readings.add(db, [Reading(key, 1_700_002_800 + len(waits_s) * HOUR_S, pm25=5.0)])
        waits_s.append(time.monotonic() - began)


def run(*arguments: str, kill_after_s: float | None = None) -> tuple[float, float, float]:
    """Seconds, CPU seconds and peak MiB."""
    began, process = time.monotonic(), subprocess.Popen([HUB, *arguments])
    if kill_after_s:
        time.sleep(kill_after_s)
        process.kill()
    usage = os.wait4(process.pid, 0)[2]
    return time.monotonic() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store")
    parser.add_argument("--kill-after", type=float, default=20, metavar="SECONDS")
    options = parser.parse_args()
    where, stop, waits_s = ("--store", options.store), threading.Event(), []
    with Store(options.store, create=False) as store:
        collector = threading.Thread(target=collect, args=(store, stop, waits_s))
        collector.start()
        killed = run("calibrate", "builtin", *where, kill_after_s=options.kill_after)
        with store.read() as db:
            left = len(changes.pending(db, changes.Consumer.HOURS))
        resumed = run("export", "--node", "collecting", "--out", os.devnull, *where)
        stop.set()
        collector.join()
        with store.read() as db:
            by_model = sa.select(hours.table.c.model, sa.func.count()).group_by(hours.table.c.model)
            counts = dict(db.execute(by_model).all())
    seconds, cpu_s = (killed[place] + resumed[place] for place in (0, 1))
    print(f"Killed with {left:,} pieces left. Hours by model afterwards: {counts}")
    print(f"In all {seconds:.0f} s, {cpu_s:.0f} s of CPU, {max(killed[2], resumed[2]):.0f} MiB")
    print(f"A collector waited at most {max(waits_s):.1f} s in {len(waits_s)} writes")


if __name__ == "__main__":
    main()
