"""The options that commands share."""

import re
from collections.abc import Iterable
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tyndall_hub import config
from tyndall_shared.errors import TyndallError
from tyndall_shared.files import replacing

if TYPE_CHECKING:
    from tyndall_hub.store import Store

ConfigOption = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="The hub's settings, in TOML.")
]
StoreOption = Annotated[
    str | None,
    typer.Option("--store", metavar="STORE", help="An SQLite file or a postgresql:// URL."),
]
BrokerOption = Annotated[
    str | None,
    typer.Option("--broker", metavar="URL", help="mqtt://HOST:PORT or mqtts://HOST:PORT."),
]
NodesOption = Annotated[
    list[str] | None, typer.Option("--node", metavar="ID", help="Only this node. May be repeated.")
]
FromOption = Annotated[
    datetime | None,
    typer.Option("--from", formats=["%Y-%m-%d"], metavar="DATE", help="The first local day."),
]
ToOption = Annotated[
    datetime | None,
    typer.Option("--to", formats=["%Y-%m-%d"], metavar="DATE", help="The last local day."),
]


def open_store(config_file: Path | None, store: str | None, create: bool = False) -> "Store":
    """The store that the options name, or else the one in the settings."""
    from tyndall_hub.store import configured_store

    return configured_store(config.load(config_file, store=store), create)


def write_csv(out: Path, chunks: Iterable[str], store: "Store") -> None:
    """Write a file whole or not at all."""
    if re.sub(r"-(wal|shm)$", "", str(out.resolve())) == str(Path(store.location).resolve()):
        raise TyndallError(f"{out} is the store: choose another name")
    with replacing(out) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        file.writelines(chunks)


def day_range(first: datetime | None, last: datetime | None) -> tuple[date, date]:
    """The days that --from and --to name, both included."""
    if first and last and first > last:
        raise TyndallError("--from is after --to")
    return first.date() if first else date.min, last.date() if last else date.max
