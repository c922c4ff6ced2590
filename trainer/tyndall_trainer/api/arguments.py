"""What the API takes for files and models."""

import logging
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import tyndall_shared.files
from tyndall_shared.builtin import BUILTIN_FORECASTER, builtin_model, epa_model
from tyndall_shared.model_card import Kind
from tyndall_shared.runner import Model
from tyndall_tables.provenance import Provenance
from tyndall_tables.readers.load.files import expand

FilePath = str | PathLike[str]
FilePaths = FilePath | Sequence[FilePath]

SHIPPED = {"builtin": builtin_model, "epa": epa_model}
UNKNOWN_SENSOR = Provenance()

log = logging.getLogger("tyndall")


def as_paths(files: FilePaths) -> list[Path]:
    return [Path(files)] if isinstance(files, str | PathLike) else [Path(each) for each in files]


def files_named(files: FilePaths) -> list[Path]:
    """With folders and patterns replaced by the files that they stand for."""
    return expand(as_paths(files))


def check_not_input(out: Path, inputs: FilePaths) -> None:
    tyndall_shared.files.check_not_input(out, files_named(inputs))


def as_model(model: Model | FilePath, kind: Kind, sensor: Provenance = UNKNOWN_SENSOR) -> Model:
    """`builtin` and `epa` are the shipped models for `sensor`; a file so named is `./builtin`."""
    if isinstance(model, Model):
        return model.of_kind(kind)
    if kind == "forecast" and model == "builtin":
        model = BUILTIN_FORECASTER
    elif model in SHIPPED:
        model = SHIPPED[str(model)](sensor.product or sensor.make, sensor.scale)
    return Model.load(Path(model), kind)
