"""The commands, in the order of the user's path."""

import typer

from tyndall_trainer.cli import convert

app = typer.Typer(
    help="Calibrate a low-cost PM2.5 sensor against a reference monitor, and forecast from it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.callback()(lambda: None)
app.command()(convert.convert)
