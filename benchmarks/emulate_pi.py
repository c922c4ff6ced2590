"""Replay a day on aarch64 wheels under QEMU, as the Cortex-A53 of a Pi 3, and compare it with here.

    python -m benchmarks.emulate_pi [--model FILE] [--forecaster FILE]

It replays each make of sensor with its built-in model and the built-in forecaster, and then an
SPS30 with a trained calibration and forecaster.

Needs Debian 12 with qemu-user-static and Mosquitto. It downloads an Arm Python with apt and the
node's wheels with pip, into a temporary folder; it changes nothing on the system and needs no root.
"""

import argparse
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.broker import Broker
from tyndall_device.simulation.air import town_air
from tyndall_shared.hours import stamp

PROJECT = Path(__file__).parents[1]
HOURS = 26
TOLERANCE = 0.011  # One step of the published rounding [µg/m³].

# ONNX Runtime crashes if this file describes the x86 host, which is what QEMU would show it.
CPUINFO = "".join(
    f"processor\t: {core}\nBogoMIPS\t: 38.40\nFeatures\t: fp asimd evtstrm crc32 cpuid\n"
    "CPU implementer\t: 0x41\nCPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: 0xd03\n"
    "CPU revision\t: 4\n\n"
    for core in range(4)
)


def run(*line):
    subprocess.run(line, check=True, stdout=subprocess.DEVNULL)


def newest_fixture(name):
    return max(PROJECT.glob(f"tests/fixtures/v*/{name}"))


def arm_python(folder):
    """Build an aarch64 system with the node on it, and return a command that runs its Python."""
    root, state = folder / "root", folder / "apt"
    for each in (state / "lists/partial", state / "archives/partial", root / "proc"):
        each.mkdir(parents=True)
    (state / "status").touch()
    settings = {"APT::Architecture": "arm64", "APT::Architectures": "arm64", "Dir::State": state}
    settings |= {"Dir::State::status": state / "status", "Dir::Cache": state}
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
    run(*apt, "update")
    run(*apt, "install", "--download-only", "--no-install-recommends", "python3.11", "libstdc++6")
    for package in (state / "archives").glob("*.deb"):
        run("dpkg-deb", "--extract", package, root)
    (root / "proc/cpuinfo").write_text(CPUINFO)

    run(sys.executable, "-m", "venv", folder / "tools")
    pip = (folder / "tools/bin/pip", "--quiet")
    run(*pip, "wheel", "--no-deps", "--wheel-dir", folder, PROJECT)
    platforms = [f"--platform=manylinux_2_{minor}_aarch64" for minor in range(17, 37)]
    target = ["--platform=manylinux2014_aarch64", *platforms, "--python-version=3.11"]
    wheel = next(folder.glob("*.whl"))
    run(*pip, "install", *target, "--only-binary=:all:", "--target", root / "site", wheel)

    # It poses as the interpreter, so that the node's child processes are emulated too.
    python, there = root / "usr/bin/python", shlex.quote(str(root))
    python.write_text(
        f"#!/bin/sh\nexport PYTHONPATH={there}/site\nexec qemu-aarch64-static -cpu cortex-a53 "
        f'-L {there} -0 "$0" {there}/usr/bin/python3.11 "$@"\n'
    )
    python.chmod(0o755)
    return python


def replay(python, name, folder, broker, options):
    """Every hour's calibrated value and interval, then the last forecast; and the models' ids."""
    heard = broker.subscribe(f"tyndall/{name}/#")
    run(
        *(python, "-m", "tyndall_device", "run", "--replay", folder / "day.csv", *options),
        *("--node-id", name, "--broker", broker.url),
        *("--state-dir", folder / name, "--config", "/dev/null"),
    )
    hours, forecast = heard.wait_for("hourly", HOURS), heard.wait_for("forecast", HOURS)[-1]
    keys = ("pm25", "pm25_low", "pm25_high")
    values = [hour[key] for hour in (*hours, *forecast["hours"]) for key in keys]
    return values, f"{hours[-1]['model']} and {forecast['model']}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default=newest_fixture("model.onnx"))
    parser.add_argument("--forecaster", default=newest_fixture("forecast.onnx"))
    trained = parser.parse_args()
    runs = {parts: ("--parts", parts) for parts in ("sps30,sht85", "sen5x", "pms5003,sht4x")}
    runs["trained"] = ("--model", trained.model, "--forecaster", trained.forecaster)
    differences = []
    with tempfile.TemporaryDirectory() as name:
        folder, air = Path(name), town_air()
        starts = range(1_717_243_200, 1_717_243_200 + HOURS * 3600, 3600)
        rows = [["time", *air(0)], *([stamp(at), *map(str, air(at).values())] for at in starts)]
        (folder / "day.csv").write_text("".join(",".join(row) + "\n" for row in rows))
        python, broker = arm_python(folder), Broker(folder).start()
        print(next((folder / "root/site").glob("onnxruntime-*")).stem, "on aarch64")
        try:
            for number, (label, options) in enumerate(runs.items()):
                native, _ = replay(sys.executable, f"native{number}", folder, broker, options)
                emulated, models = replay(python, f"emulated{number}", folder, broker, options)
                worst = max(abs(here - there) for here, there in zip(native, emulated, strict=True))
                print(
                    f"{label}: {len(native)} values of {models} differ by up to {worst:.2f} µg/m³"
                )
                differences.append(worst)
        finally:
            broker.stop()
    raise SystemExit(max(differences) > TOLERANCE)


if __name__ == "__main__":
    main()
