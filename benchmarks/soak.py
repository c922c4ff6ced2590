"""Months of bad luck for one node, on simulated sensors and time, with a real Mosquitto.

python -m benchmarks.soak [--days 90] [--seed 0] [--parts sps30,sht85]
"""

import argparse
import logging
import tempfile
import time
from pathlib import Path

from tests.broker import Broker
from tests.device.soak import Soak


def resident_mib():
    return int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0]) / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--days", type=float, default=90)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--parts", default="sps30,sht85", help="a particle and a climate sensor")
    options = parser.parse_args()
    logging.disable()
    with tempfile.TemporaryDirectory() as folder:
        broker = Broker(Path(folder)).start()
        try:
            soak = Soak(Path(folder), broker, options.seed, options.parts)
            soak.site.start()
            soak.run(options.days * 2 / 3, mishaps_per_day=6)
            # A restart would hide a leak, so one node lives through the last third.
            before = resident_mib()
            soak.run(options.days / 3, mishaps_per_day=6, restarts=False)
            growth = resident_mib() - before
            soak.finish()
            verdict = soak.verdict()
        finally:
            broker.stop()
    archive = {"corrected hours": soak.archive.corrected, "requests": soak.archive.requests}
    for name, count in (dict(soak.mishaps) | archive | verdict).items():
        print(f"{name:<24}{count}")
    print(f"{'memory, last third':<24}{growth:+.1f} MiB, with this script's own tally")
    print(f"{'CPU':<24}{time.process_time():.0f} s")
    del verdict["completed hours"], verdict["destroyed while running"]
    raise SystemExit(any(verdict.values()) or growth > 2)


if __name__ == "__main__":
    main()
