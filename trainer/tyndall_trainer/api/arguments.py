"""What the API takes for files and models."""

import logging
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from tyndall_shared.model_card import BUILTIN_MODEL, Kind
from tyndall_shared.runner import Model

FilePath = str | PathLike[str]
FilePaths = FilePath | Sequence[FilePath]

log = logging.getLogger("tyndall")


def as_paths(files: FilePaths) -> list[Path]:
    return [Path(files)] if isinstance(files, str | PathLike) else [Path(each) for each in files]


def as_model(model: Model | FilePath, kind: Kind) -> Model:
    return model.of_kind(kind) if isinstance(model, Model) else Model.load(model_path(model), kind)


def model_path(model: FilePath) -> Path:
    """The word `builtin` stands for the shipped model; a file of that name is `./builtin`."""
    return BUILTIN_MODEL if model == "builtin" else Path(model)
