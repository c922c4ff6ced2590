"""`tyndall-hub export`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from tyndall_hub.commands import options


def command(
    out: Annotated[Path, typer.Option(metavar="CSV", help="Where the hours go.")],
    sites: Annotated[
        Path | None, typer.Option(metavar="CSV", help="Also write the nodes' places there.")
    ] = None,
    node: options.NodesOption = None,
    first: options.FromOption = None,
    last: options.ToOption = None,
    unverified: Annotated[
        bool, typer.Option("--unverified", help="Add the hours whose time no clock vouched for.")
    ] = False,
    store: options.StoreOption = None,
    config: options.ConfigOption = None,
) -> None:
    """Write the record as one table, which `tyndall calibrate` and `evaluate` take as it is."""
    from tyndall_hub import export
    from tyndall_hub.store import hours, rollups

    days = options.day_range(first, last)
    with options.open_store(config, store) as opened:
        with opened.read() as db:
            chosen = export.chosen_nodes(db, node)
            start_s, end_s = rollups.days_span_s(db, *days)
            left_out = hours.count_unverified(db, [each.key for each in chosen], start_s, end_s)
        options.write_csv(out, export.csv_chunks(opened, node, start_s, end_s, unverified), opened)
        if sites:
            options.write_csv(sites, [export.sites_csv(chosen)], opened)
    print(f"Wrote the hours of {len(chosen)} nodes to {out}", file=sys.stderr)
    if left_out and not unverified:
        print(
            f"Left out {left_out} with unverified times, which need --unverified", file=sys.stderr
        )
