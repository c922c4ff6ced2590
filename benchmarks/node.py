"""The node's memory, CPU, start-up and disk writes, beside bare ONNX Runtime and beside PyPMS.

    python -m benchmarks.node [--python PATH] [--pms PATH] [--seconds 300]

PyPMS is not a dependency: install `pypms[mqtt]` in an environment of its own and name its `pms`.
All programs run at the same time, on Linux, against one Mosquitto on loopback.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from tests.broker import Broker, until
from tyndall_device.simulation.air import town_air
from tyndall_device.simulation.serial import Terminal
from tyndall_device.simulation.sps30 import Sps30Chip
from tyndall_device.simulation.sps30_uart import Sps30Uart

FIXTURES = Path(__file__).parents[1] / "tests/fixtures/v1"
SETTLING_S = 100
BARE = """
import sys, time, numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(sys.argv[1], options)
open(sys.argv[2], "w").close()
time.sleep(1e6)
"""


class Usage(NamedTuple):
    resident_mib: float
    cpu_s: float
    written_bytes: int


def usage(pid):
    def field(file, name):
        return int(Path(f"/proc/{pid}/{file}").read_text().split(f"\n{name}:")[1].split()[0])

    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    cpu_s = sum(int(each.read_text().split()[0]) for each in threads) / 1e9
    return Usage(field("status", "VmRSS") / 1024, cpu_s, field("io", "write_bytes"))


def start_up_cpu_s(pid):
    """So far, with finished children: the node tries each model in one."""
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return usage(pid).cpu_s + (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def programs(options, folder, broker, stack):
    """Name → the command, and a test of whether it is up."""
    heard = broker.subscribe()

    def sps30():
        chip = Sps30Chip(town_air(), time.time)
        return stack.enter_context(closing(Terminal(Sps30Uart(chip)))).path

    def publishes(prefix):
        return lambda: any(each.topic.startswith(prefix) for each in list(heard.messages))

    def node(name, *more, settings=""):
        (folder / f"{name}.toml").write_text(settings)
        places = ["--config", folder / f"{name}.toml", "--state-dir", folder / name]
        run = [options.python, "-m", "tyndall_device", "run", "--broker", broker.url, *places]
        return [*run, "--node-id", name, *more], publishes(f"tyndall/{name}/")

    def with_history(name, *more):
        """A day already on record, so that the window is full and the forecaster has run."""
        last_s = time.time() // 3600 * 3600
        hours = (time.gmtime(last_s - 3600 * age) for age in range(24, 0, -1))
        rows = [time.strftime("%Y-%m-%dT%H:%MZ,15,15,60\n", hour) for hour in hours]
        (folder / "day.csv").write_text("time,pm25,temperature,humidity\n" + "".join(rows))
        replay, _ = node(name, "--replay", folder / "day.csv", *more)
        subprocess.run([*replay, "--node-id", "history"], check=True, capture_output=True)
        return node(name, "--simulate", *more)

    model, loaded = ("--model", options.model), folder / "loaded"
    no_model = "builtin_model = false\n"
    only_sps30 = f"trust_clock = true\n[sensors]\nport = '{sps30()}'\nbus = '{folder}/absent'"
    table = {
        "ONNX Runtime, bare": ([options.python, "-c", BARE, options.model, loaded], loaded.exists),
        "Node, SPS30 only": node("sps30", settings=no_model + only_sps30),
        "Node, no model": node("raw", "--simulate", settings=no_model),
        "Node, built-in model": with_history("builtin"),
        "Node, calibration": with_history("one", *model),
        "Node, both models": with_history("both", *model, "--forecaster", options.forecaster),
    }
    if options.pms:
        # Left to itself, PyPMS publishes to a public broker.
        where = ["--mqtt-host", "127.0.0.1", "--mqtt-port", str(broker.port), "--topic", "pms/test"]
        read = [options.pms, "-m", "SPS30", "-s", sps30(), "-i", "1", "mqtt", *where]
        table["PyPMS"] = (read, publishes("pms/"))
    return table


def measure(options):
    """Name → memory [MiB], CPU [% of a core], start-up [CPU s] and writes [MB a day]."""
    with ExitStack() as stack:
        # Not /tmp, which may be in memory, where writes are not counted.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
        broker = Broker(folder).start()
        stack.callback(broker.stop)
        pids, start_up = {}, {}
        for name, (line, up) in programs(options, folder, broker, stack).items():
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            process = stack.enter_context(subprocess.Popen(line, **quiet))
            stack.callback(process.kill)
            until(up)
            pids[name], start_up[name] = process.pid, start_up_cpu_s(process.pid)
        time.sleep(SETTLING_S)
        before = {name: usage(pid) for name, pid in pids.items()}
        time.sleep(options.seconds)
        after = {name: usage(pid) for name, pid in pids.items()}
    return {
        name: (
            end.resident_mib,
            100 * (end.cpu_s - before[name].cpu_s) / options.seconds,
            start_up[name],
            (end.written_bytes - before[name].written_bytes) / options.seconds * 86_400 / 1e6,
        )
        for name, end in after.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default=FIXTURES / "model.onnx")
    parser.add_argument("--forecaster", default=FIXTURES / "forecast.onnx")
    parser.add_argument("--python", default=sys.executable, help="where the node is installed")
    parser.add_argument("--pms", help="PyPMS's `pms` command")
    parser.add_argument("--seconds", type=int, default=300)
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    figures = measure(parser.parse_args())

    def beside(baseline, row, column):
        base = figures.get(baseline, (0,) * 4)[column]
        return f"{row[column] / base:.2f}" if base else "–"

    print(
        "| | Memory, MiB | × bare | × PyPMS | CPU, % of a core | × PyPMS "
        "| Start-up, CPU s | × bare | × PyPMS | Writes, MB a day |\n|---" + "|--:" * 9 + "|"
    )
    for name, row in figures.items():
        bare, peer = "ONNX Runtime, bare", "PyPMS"
        print(
            f"| {name} | {row[0]:.1f} | {beside(bare, row, 0)} | {beside(peer, row, 0)} "
            f"| {row[1]:.3f} | {beside(peer, row, 1)} "
            f"| {row[2]:.2f} | {beside(bare, row, 2)} | {beside(peer, row, 2)} | {row[3]:.1f} |"
        )


if __name__ == "__main__":
    main()
