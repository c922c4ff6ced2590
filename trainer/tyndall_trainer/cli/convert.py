"""`tyndall convert`: show what was understood of some files."""

from tyndall_tables.readers.options import ReadOptions
from tyndall_trainer.cli.arguments import Files, OutTable
from tyndall_trainer.cli.options import log, reading_options


@reading_options
def convert(files: Files, out: OutTable, options: ReadOptions) -> None:
    """Turn a download or an instrument's log into the hourly table, and say what was read."""
    from tyndall_tables.writing import with_provenance, write_table
    from tyndall_trainer import api
    from tyndall_trainer.api.arguments import check_not_input

    check_not_input(out, files)
    write_table(with_provenance(api.read(files, options)), out)
    log(f"Wrote {out}")
