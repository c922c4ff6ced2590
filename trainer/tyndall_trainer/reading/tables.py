"""Hourly tables from the files that users have.

An hourly table has floats under the names of channels, on a sorted UTC index of hour starts named
`time`. Hours may be absent. `attrs["synthetic"]` is set where any reading was simulated.
"""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import pandas as pd

from tyndall_shared.errors import TyndallError
from tyndall_trainer.reading.colocation import check_channels, compare_clocks, paired
from tyndall_trainer.reading.frames import from_frame, write_table
from tyndall_trainer.reading.grids.containers import File, blaming, files_in
from tyndall_trainer.reading.merging import grid_phase_s, hourly_table, into_units
from tyndall_trainer.reading.options import ReadOptions, Say
from tyndall_trainer.reading.record import Record, read_record
from tyndall_trainer.reading.values.plan import Purpose

__all__ = [
    "from_frame",
    "read_colocation",
    "read_hourly",
    "read_series",
    "read_stations",
    "write_table",
]


def read_hourly(paths: Sequence[Path], options: ReadOptions, say: Say) -> pd.DataFrame:
    """One sensor's or monitor's raw `pm25`, with whatever other channels its files have."""
    return _table(_records(_files(paths, options), options, "sensor"), say)


def read_series(paths: Sequence[Path], options: ReadOptions, say: Say) -> "pd.Series[float]":
    """The column `options.column`, or PM2.5, named by its channel where the files tell it."""
    records = _records(_files(paths, options), options, "series")
    name = next(record.main for record in records if record.main)
    for record in records:
        if record.main:
            record.samples, record.main = {name: record.samples[record.main]}, name
    return _table(records, say)[name]


def read_stations(paths: Sequence[Path], options: ReadOptions, say: Say) -> pd.DataFrame:
    """Every column of wide files with one for each station."""
    return _table(_records(_files(paths, options), options, "stations"), say)


def read_colocation(
    paths: Sequence[Path],
    reference_paths: Sequence[Path],
    sensor_options: ReadOptions,
    reference_options: ReadOptions,
    *,
    insist: bool,
    say: Say,
) -> dict[str, pd.DataFrame]:
    """One hourly table for each sensor unit, with `reference`, on the reference's hours."""
    reference_options = replace(reference_options, role="reference")
    sensors = _records(_files(paths, sensor_options), sensor_options, "sensor")
    monitors = []
    if reference_paths:
        monitors = _records(
            _files(reference_paths, reference_options), reference_options, "reference"
        )
    phase_s = _phase_s([*monitors, *sensors])
    shared = _table(monitors, say, phase_s)["reference"] if monitors else None
    tables = {}
    for name, unit in into_units(sensors, phase_s).items():
        reference, clocks = shared, None
        if monitors:
            clocks = (
                f"the reference was read with {monitors[0].clock}; the sensor with {unit[0].clock}"
            )
        elif reference_options != ReadOptions(role="reference"):
            options = _within(sensor_options, reference_options)
            again = _records([record.file for record in unit], options, "reference")
            reference = _table(again, say, phase_s)["reference"]
        for record in unit if reference is not None else ():
            record.samples.pop("reference", None)
            record.doubts.pop("reference", None)
        check_channels(unit)
        table = _table(unit, say, phase_s)
        if reference is None and "reference" not in table:
            raise TyndallError(
                f"{unit[0].name}: no `reference` column with values; give the monitor's files with "
                "--reference, or name the column with --reference-column"
            )
        tables[name] = paired(name, table, table["reference"] if reference is None else reference)
        shifted_h = reference_options.shift or 0
        compare_clocks(name, tables[name], clocks, shifted_h, insist=insist, say=say)
    return tables


def _within(sensor: ReadOptions, reference: ReadOptions) -> ReadOptions:
    """A reference in the sensor's own files shares their conventions, unless told otherwise."""
    given = {name: value for name, value in asdict(reference).items() if value is not None}
    given["shift"] = (sensor.shift or 0) + (reference.shift or 0)
    return replace(sensor, **{"column": "reference", "unit": None} | given)


def _files(paths: Sequence[Path], options: ReadOptions) -> list[File]:
    if not paths:
        raise TyndallError("no file to read")
    files = []
    for path in dict.fromkeys(map(Path, paths)):
        with blaming(path, options):
            files += files_in(path)
    return files


def _records(files: Sequence[File], options: ReadOptions, purpose: Purpose) -> list[Record]:
    records = [read_record(file, options, purpose, alone=len(files) == 1) for file in files]
    if purpose != "stations" and not any(record.main for record in records):
        raise TyndallError(f"{records[0].name}: {records[0].absent}")
    return records


def _phase_s(records: Sequence[Record]) -> int:
    """Hourly rows fix the hours. Finer ones are cut by the first file's own clock."""
    phase_s = grid_phase_s(records)
    return next(r for r in records if r.samples).local_phase_s if phase_s is None else phase_s


def _table(records: Sequence[Record], say: Say, phase_s: int | None = None) -> pd.DataFrame:
    """The account is given only of what could be read, so that a refusal is one line."""
    lines = [line for record in records for line in record.account]
    table = hourly_table(records, _phase_s(records) if phase_s is None else phase_s, lines.append)
    for line in lines:
        say(line)
    return table
