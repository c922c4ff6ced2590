"""The options and the logging that the commands have in common."""

import logging
from typing import Annotated

import typer

from tyndall_tables.command_line import reading_options

__all__ = ["Insist", "log", "log_to_terminal", "reading_options"]

Insist = Annotated[
    bool,
    typer.Option(
        "--insist",
        help="Carry on although the clocks of sensor and reference seem to differ.",
        rich_help_panel="Reading the reference",
    ),
]


def log(text: str) -> None:
    """Print to stderr with no markup, so that brackets in a file's own text stay brackets."""
    typer.echo(text, err=True)


class _TerminalHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        log(record.getMessage())


_TERMINAL = _TerminalHandler()


def log_to_terminal() -> None:
    """Show what the API logs. Calling this twice does no harm."""
    logger = logging.getLogger("tyndall")
    logger.addHandler(_TERMINAL)
    logger.setLevel(logging.INFO)
