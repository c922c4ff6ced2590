"""What the API takes for files and models."""

import logging
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from tyndall_shared.builtin import BUILTIN_FORECASTER
from tyndall_shared.errors import TyndallError
from tyndall_shared.model_card import BUILTIN_MODEL, Kind
from tyndall_shared.runner import Model
from tyndall_tables.readers.load.files import expand

FilePath = str | PathLike[str]
FilePaths = FilePath | Sequence[FilePath]

log = logging.getLogger("tyndall")


def as_paths(files: FilePaths) -> list[Path]:
    return [Path(files)] if isinstance(files, str | PathLike) else [Path(each) for each in files]


def files_named(files: FilePaths) -> list[Path]:
    """With folders and patterns replaced by the files that they stand for."""
    return expand(as_paths(files))


def check_not_input(out: Path, inputs: FilePaths) -> None:
    if out.is_file() and any(each.is_file() and each.samefile(out) for each in files_named(inputs)):
        raise TyndallError(f"{out} is one of the inputs, and would be lost: choose another --out")


def as_model(model: Model | FilePath, kind: Kind) -> Model:
    if kind == "forecast" and model == "builtin":
        model = BUILTIN_FORECASTER
    return model.of_kind(kind) if isinstance(model, Model) else Model.load(model_path(model), kind)


def model_path(model: FilePath) -> Path:
    """The word `builtin` stands for the shipped model; a file of that name is `./builtin`."""
    return BUILTIN_MODEL if model == "builtin" else Path(model)
