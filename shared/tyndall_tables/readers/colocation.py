"""Lining up sensor units with their reference."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from tyndall_shared.errors import TyndallError
from tyndall_shared.flags import Flag
from tyndall_shared.hours import HOUR_S
from tyndall_tables.provenance import Provenance
from tyndall_tables.readers.alignment import advice, find_offset, offsets_by_month
from tyndall_tables.readers.formatting import listed
from tyndall_tables.readers.frames import refuse_skipped
from tyndall_tables.readers.hourly import hour_starts_s
from tyndall_tables.readers.layout import ClockLayout
from tyndall_tables.readers.load import load
from tyndall_tables.readers.load.files import File, errors_for_file, files_in
from tyndall_tables.readers.options import Log, ReadOptions
from tyndall_tables.readers.records import FileRecord
from tyndall_tables.readers.sensors import into_units
from tyndall_tables.readers.series import as_times, grid_phase_s, read_files, tabulate
from tyndall_tables.readers.summary import summary

# Gives an hourly table of `reference` from the sensors' first time to their last.
Fetch = Callable[[datetime, datetime], pd.DataFrame]

MAX_LISTED_UNITS = 6
CLOCKS_AGREE = "no clear offset between the clocks"


def read_colocation(
    paths: Sequence[Path],
    reference_paths: Sequence[Path] | Fetch,
    sensor_options: ReadOptions,
    reference_options: ReadOptions,
    *,
    insist: bool,
    log: Log,
) -> dict[str, pd.DataFrame]:
    """One hourly table for each sensor unit, with `reference`, on the reference's hours."""
    options, files = replace(reference_options, role="reference"), files_in(paths, sensor_options)
    monitors = []
    if reference_paths and not callable(reference_paths):
        reference_files = files_in(reference_paths, options)
        _refuse_spilled_references([] if insist else files, reference_files, options)
        monitors = read_files(reference_files, options, "reference", log)
    elif options != ReadOptions(role="reference"):
        monitors = read_files(files, _within(sensor_options, options), "reference", log)
    sensors = read_files(files, sensor_options, "sensor", log)
    fetched = reference_paths(*_time_span(sensors)) if callable(reference_paths) else None
    phase_s = grid_phase_s([*monitors, *sensors], None if fetched is None else _phase_s(fetched))
    # Otherwise each unit has a reference of its own, in a column of its files.
    is_shared = bool(reference_paths or options.site)
    shared = tabulate(monitors, phase_s) if monitors and is_shared else fetched
    units = into_units(sensors, sensor_options.serial_numbers, phase_s)
    tables, left_out = {}, _unusable_nodes(units, sensors, options.site)
    for name, unit in ((name, unit) for name, unit in units.items() if name not in left_out):
        ours = {record.file.name for record in unit}
        own = [] if is_shared else [each for each in monitors if each.file.name in ours]
        table, reference = _pair(unit, tabulate(own, phase_s) if own else shared, phase_s)
        if _paired_hours(table):
            clocks = _movable_clocks(unit, monitors, is_shared=is_shared)
            tables[name] = _with_clock_check(name, table, unit, reference, clocks, insist=insist)
        elif unit[0].node and len(units) > 1:
            left_out[name] = "no hour in common with the reference"
        else:
            periods = f"({_period(table['pm25'])}) and the reference ({_period(reference)})"
            raise TyndallError(f"{name} {periods} have no hour in common")
    if not tables:
        raise TyndallError("no node has raw values in the reference's hours")
    used = [record for name in tables for record in units[name]]
    log("\n".join([*summary(monitors), *summary(used), *_outcome(tables, left_out)]))
    return tables


def _movable_clocks(
    unit: Sequence[FileRecord], monitors: Sequence[FileRecord], *, is_shared: bool
) -> dict[ReadOptions, ClockLayout]:
    if is_shared:
        return {r.file.options: r.file.layout.clock for r in (*monitors[:1], unit[0])}
    # Two columns of one file share their zone and stamp, so only a shift can part them.
    sensor, reference = unit[0].file.layout.clock, (monitors or unit)[0].file.layout.clock
    shift_h = reference.shift_h - sensor.shift_h
    return {ReadOptions(role="reference", shift=shift_h): ClockLayout((), stamp_is_stated=True)}


def _phase_s(table: pd.DataFrame) -> int:
    return int(table.index[0].timestamp()) % HOUR_S


def _paired_hours(table: pd.DataFrame) -> int:
    return int((table["pm25"] + table["reference"]).count())


def _outcome(tables: dict[str, pd.DataFrame], left_out: dict[str, str]) -> list[str]:
    """A line for each unit, or one for many."""
    lines = [Provenance.of(table).notes[-1] for table in tables.values()]
    if len(tables) > MAX_LISTED_UNITS:
        hours = list(map(_paired_hours, tables.values()))
        every = f"{listed(tables)}: each has at least {min(hours):,} paired hours"
        lines = [every, *(line for line in lines if not line.endswith(CLOCKS_AGREE))]
    for reason in dict.fromkeys(left_out.values()):
        names = listed(name for name in left_out if left_out[name] == reason)
        lines.append(f"Left out {names}: {reason}")
    return lines


def _refuse_spilled_references(
    files: Sequence[File], references: Sequence[File], options: ReadOptions
) -> None:
    """The shell hands `--reference data/*.csv` only the first file, and the rest to the sensors."""

    def header(file: File) -> tuple[str, ...] | None:
        with suppress(TyndallError), errors_for_file(file.name, options):
            return load(file, options).header.written
        return None

    def is_alike(file: File) -> bool:
        path = Path(file.name)
        if (path.parent, path.suffix) != (first.parent, first.suffix) or path <= first:
            return False
        return re.split(r"\d+", path.name) == re.split(r"\d+", first.name) or header(file) == names

    first, names = Path(references[-1].name), header(references[-1]) if files[1:] else None
    spilled = [file.name for file in files if names and is_alike(file)]
    if 0 < len(spilled) < len(files):
        more = f" and {len(spilled) - 1} more" if len(spilled) > 1 else ""
        raise TyndallError(
            f"{spilled[0]}{more} would be read as a sensor's, but {first.name} is alike and is the "
            "reference; for several files give their folder, or put the pattern in quotes, as in "
            f"--reference '{first.parent / ('*' + first.suffix)}'; or --insist to carry on"
        )


def _time_span(records: Sequence[FileRecord]) -> tuple[datetime, datetime]:
    times = as_times(_pm25(records).index)
    return times.min().floor("h"), times.max().floor("h") + timedelta(hours=1)


def _pm25(records: Sequence[FileRecord]) -> "pd.Series[float]":
    samples = pd.concat(each.samples["pm25"] for each in records if "pm25" in each.samples)
    return samples["value"].astype(float)


def _unusable_nodes(
    units: dict[str, list[FileRecord]], records: Sequence[FileRecord], reference_site: str | None
) -> dict[str, str]:
    """Why each is left out. A hub's export also holds stations, and perhaps simulated nodes."""
    nodes = {unit[0].node for unit in units.values()}
    left_out = {r.node: "no raw values" for r in records if r.node and r.node not in nodes}
    synthetic = {name for name, unit in units.items() if any(r.is_synthetic for r in unit)}
    some_real = len(synthetic) < len(units)
    for name, unit in units.items():
        if unit[0].node and unit[0].node == reference_site and len(units) > 1:
            left_out[name] = "it is the reference"
        elif unit[0].node and some_real and name in synthetic:
            left_out[name] = "simulated"
    return left_out


def _within(sensor: ReadOptions, reference: ReadOptions) -> ReadOptions:
    """A reference in the sensor's own files shares their conventions, unless told otherwise."""
    given = {name: value for name, value in asdict(reference).items() if value is not None}
    given["shift"] = (sensor.shift or 0) + (reference.shift or 0)
    column = None if reference.site else "reference"
    return replace(replace(sensor, column=column, unit=None, sensor=None, scale=None), **given)


def _pair(
    unit: list[FileRecord], apart: pd.DataFrame | None, phase_s: int
) -> tuple[pd.DataFrame, "pd.Series[float]"]:
    """A unit's table, and its whole reference, which is a column of its own unless read `apart`."""
    for record in unit if apart is not None else ():
        record.samples.pop("reference", None)
        record.skipped.pop("reference", None)
    table = tabulate(unit, phase_s)
    refuse_skipped(table, "reference")
    for label in Provenance.of(table).labels:
        if label.text == Flag.WRONG_FAN_SPEED:
            start, end = as_times(pd.Index([label.start_s, label.end_s]))
            table.loc[(table.index >= start) & (table.index < end), "pm25"] = np.nan
    holder = table if apart is None else apart
    if "reference" not in holder:
        raise TyndallError(
            f"{unit[0].file.name}: no `reference` column with values; give the monitor's files "
            "with --reference, or name the column with --reference-column"
        )
    ours, theirs = Provenance.of(table), Provenance.of(holder)
    offsets_h = [p.utc_offset_hours for p in (theirs, ours) if p.utc_offset_hours is not None]
    provenance = replace(
        ours,
        synthetic=ours.synthetic or theirs.synthetic,
        notes=ours.notes + (theirs.notes if apart is not None else ()),
        credits=tuple(dict.fromkeys(ours.credits + theirs.credits)),
        reference_files=theirs.files,
        reference_distance_km=theirs.reference_distance_km,
        # Loggers are often set to UTC wherever they stand, so another zone is the better evidence.
        utc_offset_hours=max(offsets_h, key=bool, default=None),
    )
    reference = holder["reference"].dropna()
    return provenance.attach(table.assign(reference=reference)), reference


def _with_clock_check(
    name: str,
    table: pd.DataFrame,
    unit: Sequence[FileRecord],
    reference: "pd.Series[float]",
    clocks: Mapping[ReadOptions, ClockLayout],
    *,
    insist: bool,
) -> pd.DataFrame:
    """Refuse a clear offset between the clocks, and put the verdict last among the notes."""
    # Hours too short to train on still show when the air changed, and leave fewer gaps.
    values = _pm25(unit)
    rough = values.groupby(hour_starts_s(values.index.to_numpy(), _phase_s(table))).mean()
    sides = {"pm25": rough.set_axis(as_times(rough.index)), "reference": reference}
    compared = pd.concat(sides, axis="columns", sort=True)
    offset = find_offset(compared)
    if offset and not insist:
        fixes = advice(offset, clocks, values.index[len(values) // 2])
        raise TyndallError(f"{name}: {offset}; {fixes}, or --insist to carry on")
    verdict = f"{offset}; carrying on because of --insist" if offset else CLOCKS_AGREE
    if not offset and (months := offsets_by_month(compared)):
        shifts = ", ".join(f"{month} ({each.hours:+} h)" for month, each in months.items())
        verdict = (
            f"the reference's times seem shifted in {shifts}; if only one clock stays on standard "
            "time, or one was set anew, correct that or leave those months out"
        )
    provenance = Provenance.of(table)
    note = f"{name}: {_paired_hours(table):,} paired hours; {verdict}"
    return replace(provenance, notes=(*provenance.notes, note)).attach(table)


def _period(values: "pd.Series[float]") -> str:
    times = values.dropna().index
    return f"{times[0]:%Y-%m-%d} to {times[-1]:%Y-%m-%d}" if len(times) else "no usable hour"
