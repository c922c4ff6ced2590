"""Hourly tables from files, folders and patterns."""

from dataclasses import replace
from datetime import datetime

import pandas as pd

from tyndall_shared.errors import TyndallError
from tyndall_tables.readers import colocation, tables
from tyndall_tables.readers.options import ReadOptions
from tyndall_trainer.api.arguments import FilePaths, as_paths, log
from tyndall_trainer.api.checks import public
from tyndall_trainer.api.fetching import fetch_reference

_AS_WRITTEN = ReadOptions()


@public
def read(files: FilePaths, options: ReadOptions = _AS_WRITTEN) -> pd.DataFrame:
    """The hourly table in the files of one sensor or monitor, as `tyndall convert` gives it."""
    return tables.read_hourly(as_paths(files), options, log.info)


@public
def read_sensors(files: FilePaths, options: ReadOptions = _AS_WRITTEN) -> dict[str, pd.DataFrame]:
    """An hourly table for each sensor unit in the files, by its name."""
    return tables.read_sensors(as_paths(files), options, log.info)


@public
def read_series(files: FilePaths, options: ReadOptions = _AS_WRITTEN) -> "pd.Series[float]":
    """The column `options.column`, or PM2.5. Of Tyndall's own tables it is the calibrated value."""
    return tables.read_series(as_paths(files), options, log.info)


@public
def read_stations(files: FilePaths, options: ReadOptions = _AS_WRITTEN) -> pd.DataFrame:
    """A column of PM2.5 for each station of a wide table, or each node of a hub's export."""
    return tables.read_stations(as_paths(files), options, log.info)


@public
def read_weather(files: FilePaths, options: ReadOptions = _AS_WRITTEN) -> pd.DataFrame:
    """A weather table, such as `tyndall fetch weather` writes."""
    return tables.read_weather(as_paths(files), options, log.info)


@public
def read_colocation(
    files: FilePaths,
    reference: FilePaths = (),
    options: ReadOptions = _AS_WRITTEN,
    reference_options: ReadOptions = _AS_WRITTEN,
    *,
    near: tuple[float, float] | str | None = None,
    insist: bool = False,
) -> dict[str, pd.DataFrame]:
    """An hourly table for each sensor unit, with the monitor's values as `reference`.

    With `near`, a latitude and longitude, the best monitor there is fetched from OpenAQ.
    """
    if near is not None and (
        as_paths(reference) or replace(reference_options, role=None) != _AS_WRITTEN
    ):
        raise TyndallError("--near finds the reference itself, so it takes no --reference options")

    def fetch(start: datetime, end: datetime) -> pd.DataFrame:
        return fetch_reference(near or "", start, end).table

    return colocation.read_colocation(
        as_paths(files),
        as_paths(reference) if near is None else fetch,
        options,
        reference_options,
        insist=insist,
        log=log.info,
    )
