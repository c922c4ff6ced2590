"""`tyndall-hub summary`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tyndall_hub.commands import options
from tyndall_hub.times import CalendarUnit
from tyndall_shared.errors import TyndallError

if TYPE_CHECKING:
    import pandas as pd

DATE_FORMATS = {"day": "%Y-%m-%d", "month": "%Y-%m", "year": "%Y"}
LEGEND = """
PM2.5 in µg/m³, on days of UTC{offset}. A mean in brackets rests on under 75 % of its period.
WHO, US and EU count the days over 15, 35 and 25."""
DOUBT = "In doubt: for some of the period the node was stuck, drifting, failing or out of service."


def command(
    period: Annotated[CalendarUnit, typer.Option("--by", help="The period of each row.")] = "month",
    node: options.NodesOption = None,
    first: options.FromOption = None,
    last: options.ToOption = None,
    out: Annotated[
        Path | None, typer.Option(metavar="CSV", help="Write a file instead of printing.")
    ] = None,
    store: options.StoreOption = None,
    config: options.ConfigOption = None,
) -> None:
    """Show means, completeness and the days over the WHO, US and EU limits."""
    from tyndall_hub import export
    from tyndall_hub.store import rollups
    from tyndall_hub.summaries import summarise

    with options.open_published(config, store) as opened, opened.read() as db:
        ids = {each.key: each.id for each in export.chosen_nodes(db, node)}
        table = summarise(db, rollups.of_nodes, ids, period, *options.day_range(first, last))
        offset_s = rollups.utc_offset_s(db)
    if table.empty:
        raise TyndallError("the store has no hours for those nodes and days")
    table = table.assign(
        node=table["node"].map(ids), date=table["date"].dt.strftime(DATE_FORMATS[period])
    ).sort_values(["node", "date"])
    if out:
        cells = table.round(3).astype(object).where(table.notna(), None)
        text = export.csv_text([table.columns, *cells.itertuples(index=False)])
        options.write_csv(out, [text], opened)
        print(f"Wrote {len(table)} rows to {out}", file=sys.stderr)
    else:
        hours, minutes = divmod(abs(offset_s) // 60, 60)
        offset = f"{'-' if offset_s < 0 else '+'}{hours:02}:{minutes:02}"
        print(_as_text(table, period), LEGEND.format(offset=offset), sep="\n")
        if table["doubtful"].any():
            print(DOUBT)


def _as_text(table: "pd.DataFrame", period: CalendarUnit) -> str:
    def decimals(column: str) -> "pd.Series[str]":
        return table[column].map("{:.1f}".format, na_action="ignore").astype("str")

    shown = {
        "Node": table["node"],
        period.capitalize(): table["date"],
        "Mean": decimals("mean").where(table["complete"], "(" + decimals("mean") + ")"),
        "Complete": table["completeness"].map(lambda share: f"{int(100 * share + 1e-9)} %"),
        "Top hour": decimals("highest_hour"),
        "Top day": decimals("highest_day"),
        "WHO": table["over_who"],
        "US": table["over_us"],
        "EU": table["over_eu"],
    }
    if period == "day":
        del shown["Top day"]
    if period == "year":
        shown["Mean over"] = table["mean_over"].str.upper()
    if table["doubtful"].any():
        shown["Note"] = table["doubtful"].map({True: "in doubt", False: ""})
    return table[[]].assign(**shown).to_string(index=False, na_rep="-")
