"""`tyndall convert`: show what was understood of some files."""

from pathlib import Path
from typing import Annotated

import typer

from tyndall_shared.errors import TyndallError
from tyndall_trainer.cli.options import reading_options, say
from tyndall_trainer.reading.options import ReadOptions


@reading_options
def convert(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Files of one series.")],
    out: Annotated[Path, typer.Option(metavar="CSV", help="Where to write the hourly table.")],
    options: ReadOptions,
) -> None:
    """Turn a download or an instrument's log into the hourly table, and say what was read."""
    from tyndall_trainer.reading.tables import read_hourly, write_table

    if out.exists() and any(file.exists() and out.samefile(file) for file in files):
        raise TyndallError(f"--out {out} would overwrite a file that is being read")
    table = read_hourly(files, options, say)
    write_table(table.assign(flags="synthetic") if table.attrs.get("synthetic") else table, out)
    say(f"Wrote {out}")
