"""`tyndall convert`: show what was understood of some files."""

from tyndall_trainer.cli.arguments import Files, OutTable
from tyndall_trainer.cli.options import log, reading_options
from tyndall_trainer.readers.options import ReadOptions
from tyndall_trainer.results import check_not_input


@reading_options
def convert(files: Files, out: OutTable, options: ReadOptions) -> None:
    """Turn a download or an instrument's log into the hourly table, and say what was read."""
    from tyndall_trainer.readers.load.files import expand
    from tyndall_trainer.readers.tables import read_hourly
    from tyndall_trainer.writing import with_provenance, write_table

    check_not_input(out, expand(files))
    write_table(with_provenance(read_hourly(files, options, log)), out)
    log(f"Wrote {out}")
