"""`tyndall-hub estimate`."""

import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from tyndall_hub import config as settings
from tyndall_hub.commands import options
from tyndall_shared.errors import TyndallError
from tyndall_shared.files import check_not_input

MAX_SITES = 100_000


def command(
    sites: Annotated[Path, typer.Option(metavar="CSV", help="site, latitude and longitude.")],
    out: Annotated[Path, typer.Option(metavar="CSV", help="Where the estimates go.")],
    first: options.FromTimeOption = None,
    last: options.ToTimeOption = None,
    store: options.StoreOption = None,
    config: options.ConfigOption = None,
) -> None:
    """Estimate PM2.5 with its 90 % interval at any places, for every stored hour."""
    from tyndall_hub import alerts, export, interpolation
    from tyndall_hub.geography import points_of
    from tyndall_hub.importing.sites import read_sites
    from tyndall_hub.store import configured_store, nodes

    check_not_input(out, [sites, config])
    places = read_sites(sites)
    if unplaced := [name for name, site in places.items() if site.latitude is None]:
        raise TyndallError(f"{sites} gives no place for {unplaced[0]!r}")
    if len(places) > MAX_SITES:
        raise TyndallError(f"{sites} has over {MAX_SITES:,} sites")
    targets = points_of(places.values())
    loaded, now_s = settings.load(config, store=store), int(time.time())
    with configured_store(loaded, create=False) as opened:
        options.publish(opened)
        alerts.catch_up(opened, now_s, loaded.alerts)
        interpolation.refit(opened, now_s, public=False)
        with opened.read() as db:
            start_s, end_s = options.period_s(db, first, last)
            simulated = nodes.all_simulated(db)
        hours = interpolation.estimate_hours(opened, targets, start_s, end_s, public=False)
        options.write_csv(out, export.estimates_csv(list(places), hours, simulated), opened)
        accuracy = interpolation.accuracy(opened, end_s - 1, public=False)
    print(f"Wrote the estimates to {out}", file=sys.stderr)
    if simulated:
        print("They come from simulated nodes, and say nothing about real air.", file=sys.stderr)
    elif accuracy:
        print(
            f"With each of {accuracy.sites} sites left out in turn, the last month's error was "
            f"{accuracy.rmse:.1f} µg/m³ (RMSE) at a mean of {accuracy.mean:.1f}",
            file=sys.stderr,
        )
