"""`tyndall-hub import`."""

from collections.abc import Collection
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from tyndall_hub.commands.options import ConfigOption, StoreOption, open_store, publish
from tyndall_shared.errors import TyndallError
from tyndall_shared.zones import zone


def command(
    file: Annotated[
        Path | None,
        typer.Argument(help="`time` and a column of PM2.5 for each site, or the hub's export."),
    ] = None,
    sites: Annotated[
        Path | None, typer.Option(metavar="CSV", help="site, latitude, longitude and maybe name.")
    ] = None,
    reference: Annotated[
        bool, typer.Option("--reference", help="The file's sites are reference monitors.")
    ] = False,
    node: Annotated[
        str | None, typer.Option(metavar="ID", help="Whose hours a table of one site has.")
    ] = None,
    timezone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="For times that do not say theirs.")
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Also overwrite the hours that nodes sent.")
    ] = False,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """Bring in history and reference stations, or say where nodes stand."""
    from tyndall_hub.importing.load import read_history, store_history, store_sites
    from tyndall_hub.importing.sites import read_sites
    from tyndall_hub.store import nodes

    if not file and not sites:
        raise TyndallError("name a table of hours, or --sites, or both")
    places = read_sites(sites) if sites else {}
    reading = read_history(file, zone(timezone) if timezone else None, node) if file else None
    with reading or nullcontext() as history, open_store(config, store, bool(file)) as opened:
        if history:
            store_history(opened, history, reference, replace)
            print(f"Read {history.hours.total()} hours of {len(history.hours)} sites from {file}")
            if history.codes:
                codes = _some([f"{code:g}" for code in history.codes])
                print(f"Left out {history.codes.total()} values that no air has: {codes}")
        unknown = store_sites(opened, places)
        publish(opened)
        if places:
            print(f"Placed {len(places) - len(unknown)} sites from {sites}")
        if unknown:
            print(f"Not placed, as the store has no such node: {_some(unknown)}")
        with opened.read() as db:
            unplaced = {each.id for each in nodes.every(db) if each.latitude is None}
        if history and (unplaced := unplaced & set(history.hours)):
            print(f"Not on the map until --sites places them: {_some(sorted(unplaced))}")


def _some(names: Collection[str]) -> str:
    more = f" and {len(names) - 8} more" if len(names) > 8 else ""
    return ", ".join(list(names)[:8]) + more
