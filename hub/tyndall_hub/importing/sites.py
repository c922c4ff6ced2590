"""The table of sites: where each node or station stands."""

from pathlib import Path
from typing import NamedTuple

from tyndall_hub.importing.table import CsvTable, open_table, text
from tyndall_shared.errors import TyndallError

ALIASES = {"lat": "latitude", "lon": "longitude", "lng": "longitude", "long": "longitude"}
KINDS = ("node", "imported", "reference")


class Site(NamedTuple):
    latitude: float | None
    longitude: float | None
    name: str | None = None
    kind: str | None = None


def read_sites(path: Path) -> dict[str, Site]:
    """The file's `site`, `latitude` and `longitude`, with `name` and `kind` if it has them."""
    sites: dict[str, Site] = {}
    with open_table(path, ("site", "node")) as table:
        names = [ALIASES.get(name, name) for name in table.names]
        if "latitude" not in names or "longitude" not in names:
            raise TyndallError(f"{path} needs the columns site, latitude and longitude")
        for row in table.rows():
            if not (site_id := text(row[table.key])):
                raise ValueError("it names no site")
            site = _site(table, dict(zip(names, row, strict=True)))
            if sites.setdefault(site_id, site) != site:
                raise ValueError(f"the site {site_id!r} is there twice, with different values")
    if not sites:
        raise TyndallError(f"{path} lists no sites")
    return sites


def _site(table: CsvTable, cells: dict[str, str]) -> Site:
    latitude, longitude = table.number(cells["latitude"]), table.number(cells["longitude"])
    if (latitude is None) != (longitude is None):
        raise ValueError("it has only one of latitude and longitude")
    if abs(latitude or 0) > 90 or abs(longitude or 0) > 180:
        raise ValueError(f"{latitude}, {longitude} is not a latitude and a longitude in degrees")
    kind = cells.get("kind", "").strip().lower() or None
    if kind and kind not in KINDS:
        raise ValueError(f"the kind {kind[:40]!r} is none of {', '.join(KINDS)}")
    return Site(latitude, longitude, text(cells.get("name", "")), kind)
