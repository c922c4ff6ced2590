"""`tyndall fetch`: download a nearby monitor's hours, or the weather."""

from typing import Annotated

import typer

from tyndall_trainer.cli.arguments import OutTable
from tyndall_trainer.cli.options import log, log_to_terminal
from tyndall_trainer.results import check_folder

Near = Annotated[
    str, typer.Option(metavar="LAT,LON", help="The place, in degrees. It is rounded when sent.")
]
From = Annotated[
    str, typer.Option("--from", metavar="DATE", help="The first day in UTC, such as 2026-03-14.")
]
To = Annotated[str, typer.Option("--to", metavar="DATE", help="The last day in UTC.")]
StationOption = Annotated[
    int | None, typer.Option(metavar="ID", help="Take this one of the monitors listed.")
]

app = typer.Typer(help="Download a reference or the weather.", no_args_is_help=True)


@app.command()
def reference(
    near: Near, start: From, end: To, out: OutTable, station: StationOption = None
) -> None:
    """Download the best nearby monitor's PM2.5 from OpenAQ, with your key in OPENAQ_API_KEY."""
    from tyndall_tables.writing import with_provenance, write_table
    from tyndall_trainer import api

    log_to_terminal()
    check_folder(out.parent)
    found = api.fetch_reference(near, start, end, station=station)
    write_table(with_provenance(found.table), out)
    log(f"Wrote {out}. Calibrate with --reference {out} --distance {found.distance_km:g}")


@app.command()
def weather(near: Near, start: From, end: To, out: OutTable) -> None:
    """Download hourly weather from Open-Meteo: as it was forecast, and up to 15 days ahead."""
    from tyndall_tables.writing import with_provenance, write_table
    from tyndall_trainer import api

    log_to_terminal()
    check_folder(out.parent)
    write_table(with_provenance(api.fetch_weather(near, start, end)), out)
    log(f"Wrote {out}")
