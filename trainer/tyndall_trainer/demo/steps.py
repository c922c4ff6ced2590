"""The demo's steps. The node runs as a process of its own, as it does on a Pi."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from tyndall_shared.errors import TyndallError
from tyndall_tables.writing import write_table
from tyndall_trainer import api
from tyndall_trainer.demo.broker import Payload, embedded_broker
from tyndall_trainer.demo.synthetic import synthetic_colocation
from tyndall_trainer.report import forecast, verdict

COLOCATED_DAYS, REPLAYED_DAYS = 56, 2
SHOWN = ("time", "pm25", "pm25_low", "pm25_high", "pm25_raw", "humidity", "flags")


def run_demo(out: Path, log: Callable[[str], None]) -> None:
    days = COLOCATED_DAYS + REPLAYED_DAYS
    start = (pd.Timestamp.now("UTC") - pd.Timedelta(days=days)).strftime("%Y-%m-%d")
    table = synthetic_colocation(days, start=start)
    colocated, later = table.iloc[: COLOCATED_DAYS * 24], table.iloc[COLOCATED_DAYS * 24 :]
    model, forecaster = out / "calibration" / "model.onnx", out / "forecast" / "forecast.onnx"
    log("Everything here is synthetic: it shows how Tyndall works, not how accurate it is.\n")

    with TemporaryDirectory() as scratch, embedded_broker() as subscriber:
        live, replayed = (_Node(name, Path(scratch), subscriber.url) for name in ("live", "replay"))
        log(f"1. Starting a node on simulated sensors, and a broker at {subscriber.url}.")
        with live.running():
            log(f"2. Calibrating on {COLOCATED_DAYS} synthetic days beside a reference monitor.")
            write_table(colocated.assign(flags="synthetic"), out / "synthetic-colocation.csv")
            calibration = api.calibrate(colocated)
            calibration.save(model.parent)
            live.command("install-model", model)
            headline = verdict.headline(calibration.assessment, calibration.setup)
            log(f"   {headline} The model is now on the node.")

            log("3. Training a forecaster on the calibrated hours.")
            trained = api.train_forecaster(api.apply(calibration.model, colocated)["pm25"])
            trained.save(forecaster.parent)
            log(f"   {forecast.headline(trained)}")

            log(f"4. Replaying {REPLAYED_DAYS} more days through a second node's sensor drivers.")
            write_table(later, Path(scratch) / "later.csv")
            models = ("--model", model, "--forecaster", forecaster)
            replayed.command(
                "run", "--replay", Path(scratch) / "later.csv", *models, *replayed.address
            )
            outlook = subscriber.wait_for("tyndall/replay/forecast", lambda each: each["hours"])
            log("\nA subscriber received, among other messages and keys:")
            for hour in subscriber.payloads("tyndall/replay/hourly")[-3:]:
                log(_line("tyndall/replay/hourly", hour))
            log(f"  tyndall/replay/forecast, first of 24: {json.dumps(outlook['hours'][0])}")

            log("\n5. The first node publishes the last 60 minutes, once a minute:")
            topic = "tyndall/live/state"
            log(_line(topic, subscriber.wait_for(topic, lambda each: each["pm25"] is not None)))
    log(f"\nThe models and the data are in {out}. Open these in a browser:")
    log(f"  {model.parent / 'report.html'}\n  {forecaster.parent / 'report.html'}")


def _line(topic: str, payload: Payload) -> str:
    return f"  {topic} {json.dumps({key: payload[key] for key in SHOWN})}"


class _Node:
    def __init__(self, name: str, scratch: Path, broker: str) -> None:
        # An empty configuration, or that of a real node on this computer would be used.
        config = scratch / "node.toml"
        config.touch()
        self._place = ("--config", config, "--state-dir", scratch / name)
        self.address = ("--broker", broker, "--node-id", name)

    def command(self, *arguments: object) -> None:
        done = subprocess.run(self._line(*arguments), capture_output=True, text=True, check=False)
        if done.returncode:
            cause = done.stderr.strip().rpartition("\n")[2]
            raise TyndallError(f"the demo's node failed: {cause}")

    @contextmanager
    def running(self) -> Iterator[None]:
        line = self._line("run", "--simulate", *self.address)
        with subprocess.Popen(line, stderr=subprocess.DEVNULL) as process:
            try:
                yield
            finally:
                process.terminate()

    def _line(self, *arguments: object) -> list[str]:
        return [sys.executable, "-m", "tyndall_device", *map(str, (*arguments, *self._place))]
