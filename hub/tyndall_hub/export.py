"""Writing CSV: the record, the sites, and estimates between them."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import msgspec
import sqlalchemy as sa

from tyndall_hub.store import Store, hours, nodes
from tyndall_shared.flags import Flag
from tyndall_shared.hours import stamp

HEADER = ("time", "node", *hours.COLUMNS)
ESTIMATES_HEADER = ("time", "site", *hours.ESTIMATE, "flags")
SITES_HEADER = ("site", "latitude", "longitude", "name", "kind")
# A spreadsheet runs a cell that starts with one of these, unless a `'` comes first.
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


def escape_formula(text: str) -> str:
    """The text as a CSV cell that no spreadsheet takes for a formula. `import` undoes it."""
    return f"'{text}" if text.startswith(FORMULA_STARTS) else text


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    """Lines of CSV, in which no text is taken for a formula."""
    text = io.StringIO()
    cells = (
        [escape_formula(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    csv.writer(text).writerows(cells)  # With its own line ending, it also quotes a lone CR.
    return text.getvalue().replace("\r\n", "\n")


def chosen_nodes(db: sa.Connection, node_ids: Iterable[str] | None) -> list[nodes.Node]:
    """The nodes with those ids, or all of them."""
    known = {node.id: node for node in nodes.every(db)}
    wanted = sorted(known) if node_ids is None else list(dict.fromkeys(node_ids))
    return [known.get(each) or nodes.require(db, each) for each in wanted]


def csv_chunks(
    store: Store,
    node_ids: Iterable[str] | None = None,
    start_s: int = 0,
    end_s: int = hours.END_OF_TIME_S,
    unverified: bool = False,
) -> Iterator[str]:
    """The header, then each node's hours. Those with `unverified` times follow its others."""
    with store.read() as db:
        chosen = chosen_nodes(db, node_ids)
    yield csv_text([HEADER])
    for node in chosen:
        for source in (hours.table, hours.unverified) if unverified else (hours.table,):
            with store.read() as db:
                rows = hours.rows_of_node(db, node.key, start_s, end_s, source)
            yield "".join(_lines(node.id, rows))


def sites_csv(chosen: Iterable[nodes.Node]) -> str:
    rows = [(node.id, node.latitude, node.longitude, node.name, node.kind) for node in chosen]
    return csv_text([SITES_HEADER, *rows])


def estimates_csv(
    sites: list[str], estimates: Iterable[tuple[int, list[list[float]]]], simulated: bool
) -> Iterator[str]:
    """`estimates` has each hour's start, with PM2.5, low and high at each of the sites."""
    flags = Flag.SIMULATED if simulated else ""
    yield csv_text([ESTIMATES_HEADER])
    cells = [csv_text([[site]]).removesuffix("\n") for site in sites]
    for time_s, values in estimates:
        when = stamp(time_s)
        yield "".join(
            f"{when},{cell}," + f"{pm25:.2f},{low:.2f},{high:.2f},{flags}\n".replace("nan", "")
            for cell, (pm25, low, high) in zip(cells, values, strict=True)
        )


def _lines(node_id: str, rows: Iterable[Sequence[Any]]) -> Iterator[str]:
    node, texts_from = _cells(node_id).removesuffix("\n"), 1 + len(hours.NUMBERS)
    for row in rows:
        # JSON's numbers are CSV's, and its encoder writes them ten times as fast.
        numbers = msgspec.json.encode(row[1:texts_from])[1:-1].decode().replace("null", "")
        yield f"{_stamp(row[0])},{node},{numbers},{_cells(*row[texts_from:])}"


_stamp = lru_cache(maxsize=2**15)(stamp)


@lru_cache(maxsize=1024)
def _cells(*texts: object) -> str:
    return csv_text([texts])
