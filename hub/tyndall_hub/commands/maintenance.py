"""`tyndall-hub pause`, `retire` and `resume`."""

import time
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import typer

from tyndall_hub.commands.options import ConfigOption, StoreOption, open_store

NodeArgument = Annotated[str, typer.Argument(metavar="NODE", help="The node's id.")]
NoteOption = Annotated[str, typer.Option(metavar="TEXT", help="Why. The dashboard shows it.")]
SinceOption = Annotated[
    datetime | None,
    typer.Option(
        formats=["%Y-%m-%d"], metavar="DATE", help="From that local day on, not from now."
    ),
]


def pause(
    node: NodeArgument,
    note: NoteOption = "",
    since: SinceOption = None,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """Take a node out of service for maintenance. Its hours are still recorded."""
    _take_out(node, "paused", note, since, store, config)


def retire(
    node: NodeArgument,
    note: NoteOption = "",
    since: SinceOption = None,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """Take a node out of service for good. Its record is kept."""
    _take_out(node, "retired", note, since, store, config)


def resume(
    node: NodeArgument,
    accept: Annotated[
        bool, typer.Option("--accept", help="Its air really is far cleaner than its neighbours'.")
    ] = False,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """Put a node back in service, or clear its alerts after a repair or a move."""
    from tyndall_hub import pausing

    with open_store(config, store) as opened:
        pausing.resume(opened, node, int(time.time()), accept)
    print(f"{node} is in service. How it compares with its neighbours is learned afresh.")


def _take_out(
    node: str,
    state: Literal["paused", "retired"],
    note: str,
    since: datetime | None,
    store: str | None,
    config: Path | None,
) -> None:
    from tyndall_hub import pausing
    from tyndall_hub.store import rollups

    with open_store(config, store) as opened:
        with opened.read() as db:
            since_s = rollups.days_span_s(db, since.date(), since.date())[0] if since else None
        pausing.take_out(opened, node, state, note, int(time.time()), since_s)
    print(
        f"{node} is {state}: it raises no alerts and does not inform the map until you resume it."
    )
