"""`tyndall convert`: show what was understood of some files."""

from tyndall_trainer.cli.arguments import Files, OutTable
from tyndall_trainer.cli.options import log, reading_options
from tyndall_trainer.readers.options import ReadOptions


@reading_options
def convert(files: Files, out: OutTable, options: ReadOptions) -> None:
    """Turn a download or an instrument's log into the hourly table, and say what was read."""
    from tyndall_trainer import api
    from tyndall_trainer.api.arguments import check_not_input
    from tyndall_trainer.writing import with_provenance, write_table

    check_not_input(out, files)
    write_table(with_provenance(api.read(files, options)), out)
    log(f"Wrote {out}")
