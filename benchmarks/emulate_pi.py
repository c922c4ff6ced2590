"""Replay a day on aarch64 wheels under QEMU, as the Cortex-A53 of a Pi 3, and compare it with here.

    python -m benchmarks.emulate_pi [--model FILE] [--forecaster FILE]

Needs Debian 12 with qemu-user and Mosquitto. It downloads an Arm Python with apt and the node's
wheels with pip, into a temporary folder; it changes nothing on the system and needs no root.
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
        f"#!/bin/sh\nexport PYTHONPATH={there}/site\nexec qemu-aarch64 -cpu cortex-a53 "
        f'-L {there} -0 "$0" {there}/usr/bin/python3.11 "$@"\n'
    )
    python.chmod(0o755)
    return python


def replay(python, name, folder, broker, options):
    """Every hour's calibrated value and interval, then the last forecast."""
    heard = broker.subscribe(f"tyndall/{name}/#")
    run(
        *(python, "-m", "tyndall_device", "run", "--replay", folder / "day.csv"),
        *("--model", options.model, "--forecaster", options.forecaster, "--node-id", name),
        *("--broker", broker.url, "--state-dir", folder / name, "--config", "/dev/null"),
    )
    hours = heard.wait_for("hourly", HOURS) + heard.wait_for("forecast", HOURS)[-1]["hours"]
    return [hour[key] for hour in hours for key in ("pm25", "pm25_low", "pm25_high")]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default=PROJECT / "tests/fixtures/v1/model.onnx")
    parser.add_argument("--forecaster", default=PROJECT / "tests/fixtures/v1/forecast.onnx")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, air = Path(name), town_air()
        starts = range(1_717_243_200, 1_717_243_200 + HOURS * 3600, 3600)
        rows = [["time", *air(0)], *([stamp(at), *map(str, air(at).values())] for at in starts)]
        (folder / "day.csv").write_text("".join(",".join(row) + "\n" for row in rows))
        python, broker = arm_python(folder), Broker(folder).start()
        try:
            native = replay(sys.executable, "native", folder, broker, options)
            emulated = replay(python, "emulated", folder, broker, options)
        finally:
            broker.stop()
        runtime = next((folder / "root/site").glob("onnxruntime-*")).stem
    worst = max(abs(here - there) for here, there in zip(native, emulated, strict=True))
    print(f"{len(native)} values with {runtime} on aarch64; largest difference {worst:.2f} µg/m³")
    raise SystemExit(worst > TOLERANCE)


if __name__ == "__main__":
    main()
