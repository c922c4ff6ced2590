"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

Files = Annotated[
    list[Path], typer.Argument(metavar="FILE", help="Hourly tables, exports or downloads.")
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="An .onnx file made by Tyndall.")]
Folder = Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder for the results.")]
OutTable = Annotated[Path, typer.Option("--out", metavar="CSV", help="The table to write.")]
Seed = Annotated[
    int, typer.Option(min=0, max=2**31, metavar="N", help="The same seed repeats a run on a CPU.")
]
Cluster = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="A Dask scheduler to run on, such as tcp://host:8786."),
]
