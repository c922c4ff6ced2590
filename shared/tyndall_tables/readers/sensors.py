"""Sorting records into sensor units: by node and serial number, else by their values and names."""

from collections.abc import Sequence
from functools import cache
from pathlib import PurePath

import numpy as np
import pandas as pd

from tyndall_shared.errors import TyndallError
from tyndall_shared.text import counted
from tyndall_tables.readers.hourly import differ, hourly_means
from tyndall_tables.readers.names import words
from tyndall_tables.readers.records import FileRecord

# Files that continue each other may disagree at the seam, where an hour was not yet over.
MAX_SEAM_HOURS, MAX_DIFFERING_SHARE = 2, 0.2


def into_units(
    records: Sequence[FileRecord], serial_numbers: Sequence[str], phase_s: int
) -> dict[str, list[FileRecord]]:
    """The units by their names. Files without PM2.5, such as a climate sensor's, join them."""
    particles = [record for record in records if "pm25" in record.samples]
    give_serial_numbers(particles, serial_numbers, phase_s)
    units = consistent_sets(particles, "pm25", phase_s)
    others = [record for record in records if not record.main and record.samples]
    for channels in dict.fromkeys(tuple(record.samples) for record in others):
        alike = [record for record in others if tuple(record.samples) == channels]
        sets = consistent_sets(alike, channels[0], phase_s)
        for unit in units:
            here = [each for each in sets if _same_site(unit[0], each[0])]
            unit += _most_alike(unit[0], here or sets)
    return dict(zip(_names(units), units, strict=True))


def _names(units: Sequence[Sequence[FileRecord]]) -> list[str]:
    """The shortest kind of name that tells them all apart."""
    names_by_unit = []
    for number, unit in enumerate(units, 1):
        node, path, serial = unit[0].node, PurePath(unit[0].file.name), _serial_number(unit)
        name, in_folder = node or path.stem, f"{path.parent.name}/{path.stem}"
        numbered = f"{name} {serial or number}"
        names_by_unit.append((name, node or serial, in_folder, numbered, str(number)))
    kinds = zip(*names_by_unit, strict=True)
    return next(list(names) for names in kinds if all(names) and len(set(names)) == len(units))


def consistent_sets(
    records: Sequence[FileRecord], channel: str, phase_s: int, *, by_serial: bool = True
) -> list[list[FileRecord]]:
    """Sets of records that do not contradict each other in site, identity or values."""
    spans_s = {r: (r.samples[channel].index.min(), r.samples[channel].index.max()) for r in records}

    @cache
    def hours(record: FileRecord) -> "pd.Series[float]":
        return hourly_means(record.samples[channel], phase_s)[0]

    def fits(record: FileRecord, members: list[FileRecord]) -> bool:
        serials = {record.serial_number, _serial_number(members)} - {""}
        if not _same_site(record, members[0]) or (by_serial and len(serials) > 1):
            return False
        overlapping = (each for each in members if spans_s[each][1] >= spans_s[record][0])
        return not any(_disagree(hours(record), hours(each)) for each in overlapping)

    sets: list[list[FileRecord]] = []
    for record in sorted(records, key=lambda record: spans_s[record][0]):
        if possible := [members for members in sets if fits(record, members)]:
            _most_alike(record, possible).append(record)
        else:
            sets.append([record])
    position = {record: number for number, record in enumerate(records)}
    return sorted(sets, key=lambda members: min(position[each] for each in members))


def give_serial_numbers(records: Sequence[FileRecord], stated: Sequence[str], phase_s: int) -> None:
    """Those of `--sensor` go by the files' names, else in order to the units or to the files."""
    records = [record for record in records if "pm25" in record.samples]
    for record in records:
        path = f" {words(record.file.name)} "
        named = [serial for serial in stated if f" {words(serial)} " in path]
        record.serial_number = record.serial_number or (named[0] if len(named) == 1 else "")
    left = [serial for serial in stated if all(serial != each.serial_number for each in records)]
    unknown = [record for record in records if not record.serial_number]
    units = consistent_sets(unknown, "pm25", phase_s) if left else []
    if len(left) not in (0, len(units), len(unknown)):
        raise TyndallError(
            f"--sensor gives {counted(len(left), 'serial number')}, but the files leave "
            f"{counted(len(units), 'unit')} without one; give one for each unit in order, "
            "or put them in the names of the files or their folders"
        )
    owners = units if len(units) == len(left) else [[record] for record in unknown]
    for serial, unit in zip(left, owners, strict=True):
        for record in unit:
            record.serial_number = serial


def _serial_number(unit: Sequence[FileRecord]) -> str:
    return next((record.serial_number for record in unit if record.serial_number), "")


def _same_site(one: FileRecord, other: FileRecord) -> bool:
    if one.node and other.node and one.node != other.node:
        return False
    theirs = dict(other.file.layout.site)
    return all(theirs.get(column, text) == text for column, text in one.file.layout.site)


def _disagree(one: "pd.Series[float]", other: "pd.Series[float]") -> bool:
    one, other = one.align(other, join="inner")
    differing = differ(np.asarray(one), np.asarray(other)).sum()
    return bool(differing > max(MAX_SEAM_HOURS, MAX_DIFFERING_SHARE * len(one)))


def _most_alike(record: FileRecord, sets: list[list[FileRecord]]) -> list[FileRecord]:
    """Where values leave the choice open, a path's words must settle it: east-2 follows east-1."""
    if len(sets) == 1:
        return sets[0]
    own = words(record.file.name).split()
    scores = []
    for members in sets:
        theirs = words(members[-1].file.name).split()
        in_place = sum(one == other for one, other in zip(own, theirs, strict=False))
        same_serial = record.serial_number != "" and record.serial_number == _serial_number(members)
        scores.append((same_serial, len({*own} & {*theirs}) + in_place))
    best = [members for members, score in zip(sets, scores, strict=True) if score == max(scores)]
    if len({members[-1].file for members in best}) > 1:
        raise TyndallError(
            f"{record.file.name} could belong with {best[0][-1].file.name} or with "
            f"{best[1][-1].file.name}; "
            "put each unit's files in a folder of their own"
        )
    return best[-1]
