"""Months of bad luck for one node, on simulated sensors and time, with a real Mosquitto.

    python -m benchmarks.soak [--days 90] [--seed 0]

Each true hour has its own PM2.5, so a value that is invented, or filed under the wrong hour, shows.
"""

import argparse
import heapq
import itertools
import json
import logging
import random
import tempfile
import time
from collections import Counter
from datetime import datetime
from functools import partial
from pathlib import Path

from tests.broker import Broker, until
from tests.device import models
from tests.device.station import HOUR, Station, quiet_air
from tyndall_device.simulation.faults import Fault

DAY = 24 * HOUR
SPS30_FAULTS = (
    "UNPLUGGED",
    "NOISY",
    "ABSURD",
    "NOT_A_NUMBER",
    "NEVER_READY",
    "LASER",
    "FAN_STOPPED",
)
SHT85_FAULTS = ("UNPLUGGED", "NOISY", "ABSURD", "CORRUPT")
# An hour needs 45 minutes. A kill, or a correction of the clock, may cost it one each time.
SURE_MINUTES = 48


def truth(time_s):
    """PM2.5 [µg/m³]: neighbouring hours differ by at least 7."""
    return 20.0 + time_s // HOUR * 7 % 31


class Soak:
    def __init__(self, folder, broker, seed):
        self.random, self.broker = random.Random(seed), broker
        self.site = Station(
            folder,
            broker,
            quiet_air(truth),
            state_period_s=600,
            model=models.calibration(folder / "model.onnx"),
            forecaster=models.forecaster(folder / "forecast.onnx"),
            keep_minutes_days=7,
        )
        self.clock = self.site.clock
        self.mishaps = Counter()
        self.received, self.corrected_hours = [], 0
        # Minutes of PM2.5 that the sensor gave, by hour: true hours, and those of a clock that
        # was never put right. Until that is known, a minute is undecided.
        self.true_hours, self.doubtful_hours, self.undecided = Counter(), Counter(), []
        self._mending, self._order, self._broken = [], itertools.count(), set()
        self._heard = broker.subscribe("tyndall/test/#")

    def run(self, days, mishaps_per_day, restarts=True):
        kinds = [self.fail_sps30, self.fail_sht85, self.stop_broker, self.step_clock]
        kinds += [self.kill, self.cut_power] * restarts
        end_s = self.clock.true_s + days * DAY
        while self.clock.true_s < end_s:
            while self._mending and self._mending[0][0] <= self.clock.true_s:
                *_, part, mend = heapq.heappop(self._mending)
                self._broken.discard(part)
                mend()
            if self.random.random() < mishaps_per_day / 1440:
                self.random.choice(kinds)()
            self._step()

    def finish(self):
        while self._mending:
            self.run(1 / 24, 0)
        self.run(3 / 24, 0)
        self._give_up_on_clock()
        self._drain()

    def fail_sps30(self):
        self._fail("SPS30 fault", self.site.rig.sps30, SPS30_FAULTS)

    def fail_sht85(self):
        self._fail("SHT85 fault", self.site.rig.sht85, SHT85_FAULTS)

    def stop_broker(self):
        def restart():
            self._heard = self.broker.start().subscribe("tyndall/test/#")

        if self._break("broker outage", self.random.expovariate(1 / (6 * HOUR)), restart):
            self._drain()
            self.broker.stop()

    def step_clock(self):
        right = partial(self.clock.set, 0, True)
        if self.site.node.now.verified and self._break("clock step", 1200, right):
            self.clock.set(self.random.uniform(-30, 30) * DAY, self.random.random() < 0.5)

    def kill(self):
        self.mishaps["kill"] += 1
        self.site.kill()
        self.site.start()

    def cut_power(self, unsynchronised_s=None):
        off_s = 60 * self.random.randint(1, 240)
        unsynchronised_s = unsynchronised_s or self.random.choice([60, 600, 5 * HOUR, 12 * HOUR])
        self.mishaps["power cut"] += 1
        self._mending = [each for each in self._mending if each[2] != "clock step"]
        heapq.heapify(self._mending)
        self._mend_after(off_s + unsynchronised_s, "clock step", partial(self.clock.set, 0, True))
        self._give_up_on_clock()
        self.site.power_cut(off_s, error_s=-off_s - self.random.uniform(0, HOUR))

    def verdict(self):
        verified = [(at, pm25) for at, pm25, doubtful in self.received if not doubtful]
        times = list(dict.fromkeys(at for at, _ in verified))
        measured = {(at, doubtful) for at, pm25, doubtful in self.received if pm25 is not None}
        completed = {
            (at, doubtful)
            for doubtful, hours in enumerate((self.true_hours, self.doubtful_hours))
            for at, minutes in hours.items()
            if minutes >= SURE_MINUTES and at + HOUR < self.clock.true_s
        }
        # A correction is rounded to the minute, which can move one minute across an hour's edge.
        invented = [
            at
            for at, pm25 in verified
            if pm25 is not None and (abs(pm25 - truth(at)) > 1.2 or self.true_hours[at] < 42)
        ]
        return {
            "completed hours": len(completed),
            "lost": len(completed - measured),
            "invented or misplaced": len(invented),
            "out of order": sum(a > b for a, b in itertools.pairwise(times)),
            "still queued": self.site.node.store.queued(),
        }

    def _step(self):
        sampler, true_s = self.site.node.sampler, self.clock.true_s
        read, samples = sampler.read, []
        sampler.read = lambda: samples.append(read()) or samples[0]
        self.site.step()
        del sampler.read
        now = self.site.node.now
        if "pm25" in samples[0]:
            self.undecided.append((true_s // HOUR * HOUR, now.time_s // HOUR * HOUR))
        if now.verified:
            self.true_hours.update(true for true, _ in self.undecided)
            self.undecided.clear()
        self._collect()

    def _give_up_on_clock(self):
        self.doubtful_hours.update(believed for _, believed in self.undecided)
        self.undecided.clear()

    def _fail(self, part, chip, names):
        if self._break(part, self.random.expovariate(1 / HOUR), chip.faults.clear):
            chip.faults.add(Fault[self.random.choice(names)])

    def _break(self, part, for_s, mend):
        if part in self._broken:
            return False
        self.mishaps[part] += 1
        self._mend_after(for_s, part, mend)
        return True

    def _mend_after(self, seconds, part, mend):
        self._broken.add(part)
        heapq.heappush(self._mending, (self.clock.true_s + seconds, next(self._order), part, mend))

    def _drain(self):
        """Wait until the broker has passed on everything that it acknowledged."""
        self._heard.client.publish("tyndall/test/drained", "", qos=1)
        until(lambda: self._heard.texts("drained"))
        self._collect()

    def _collect(self):
        while self._heard.messages:
            message = self._heard.messages.pop(0)
            if message.topic.endswith("/hourly"):
                hour = json.loads(message.payload)
                self.corrected_hours += "time_corrected" in hour["flags"]
                at = datetime.fromisoformat(hour["time"]).timestamp()
                self.received.append((at, hour["pm25_raw"], "clock_unverified" in hour["flags"]))


def resident_mib():
    return int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0]) / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--days", type=float, default=90)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    logging.disable()
    with tempfile.TemporaryDirectory() as folder:
        broker = Broker(Path(folder)).start()
        try:
            soak = Soak(Path(folder), broker, options.seed)
            soak.site.start()
            soak.run(options.days * 2 / 3, mishaps_per_day=4)
            # A restart would hide a leak, so one node lives through the last third.
            before = resident_mib()
            soak.run(options.days / 3, mishaps_per_day=4, restarts=False)
            growth = resident_mib() - before
            soak.finish()
            verdict = soak.verdict()
        finally:
            broker.stop()
    for name, count in {**soak.mishaps, "corrected hours": soak.corrected_hours, **verdict}.items():
        print(f"{name:<24}{count}")
    print(f"{'memory, last third':<24}{growth:+.1f} MiB, with this script's own tally")
    print(f"{'CPU':<24}{time.process_time():.0f} s")
    del verdict["completed hours"]
    raise SystemExit(any(verdict.values()) or growth > 2)


if __name__ == "__main__":
    main()
