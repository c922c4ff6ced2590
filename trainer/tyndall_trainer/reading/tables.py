"""Hourly tables: from files, from memory, and to CSV."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from tyndall_shared.channels import CHANNELS
from tyndall_shared.errors import TyndallError
from tyndall_shared.files import replacing
from tyndall_shared.hours import TIME_FORMAT
from tyndall_trainer.reading.options import ReadOptions, Say


def from_frame(frame: pd.DataFrame) -> pd.DataFrame:
    if "time" in frame:
        frame = frame.set_index(pd.to_datetime(frame["time"], utc=True))
    names = [name for name in (*CHANNELS, "reference") if name in frame]
    return frame[names].astype(float).sort_index().rename_axis("time")


def _read(paths: Sequence[Path]) -> pd.DataFrame:
    try:
        return from_frame(pd.concat(pd.read_csv(path) for path in paths))
    except (OSError, ValueError) as error:
        raise TyndallError(str(error)) from error


def read_hourly(paths: Sequence[Path], options: ReadOptions, say: Say) -> pd.DataFrame:
    return _read(paths)


def read_series(paths: Sequence[Path], options: ReadOptions, say: Say) -> "pd.Series[float]":
    return _read(paths)[options.column or "pm25"]


def read_stations(paths: Sequence[Path], options: ReadOptions, say: Say) -> pd.DataFrame:
    raise TyndallError("files of several stations cannot be read yet")


def read_colocation(
    paths: Sequence[Path],
    reference_paths: Sequence[Path],
    sensor_options: ReadOptions,
    reference_options: ReadOptions,
    *,
    insist: bool,
    say: Say,
) -> dict[str, pd.DataFrame]:
    return {path.stem: _read([path]) for path in paths}


def write_table(table: pd.DataFrame, path: Path) -> None:
    with replacing(path) as scratch:
        table.round(4).to_csv(scratch, index_label="time", date_format=TIME_FORMAT)
