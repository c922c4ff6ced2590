"""Which sites the public may know of, and where it is told that they are.

Whatever is shown to a visitor or sent to another service is worked out from these places, never
from the true ones: a surface, a distance or a weather request would give those away.
"""

import math
import zlib
from collections.abc import Iterable
from functools import lru_cache

from msgspec.structs import replace

from tyndall_hub.store.sites import Site
from tyndall_shared.geography import EARTH_RADIUS_KM, Place

# An approximate place depends on nothing but the site's id and the square that it lies in. So
# neither this source nor any number of sites at one house tells more than that square.
SQUARE_KM = 0.5
# It is this far from the square's centre, which is over 100 m beyond the corners.
OFFSET_KM = 0.48
DECIMALS = 4


def is_public(site: Site) -> bool:
    return site.privacy != "hidden"


def public_sites(sites: Iterable[Site]) -> list[Site]:
    """Those that are not hidden, each at its public place."""
    return [disguised(site) for site in sites if is_public(site)]


def disguised(site: Site) -> Site:
    """The site with no more of its place than may leave the hub. Apply it to true places only.

    A hidden site is treated as approximate, for a weather request on its behalf.
    """
    if site.privacy == "exact" or site.latitude is None or site.longitude is None:
        return site
    latitude, longitude = approximate_place(site.id, site.latitude, site.longitude)
    return replace(site, latitude=latitude, longitude=longitude)


@lru_cache(maxsize=2**13)
def approximate_place(site_id: str, latitude: float, longitude: float) -> Place:
    """From 100 to 900 m away, and the same every time."""
    north, east = _centre_of_square(latitude, longitude)
    bearing = math.tau * zlib.crc32(site_id.encode()) / 2**32
    angle = OFFSET_KM / EARTH_RADIUS_KM
    sine = math.sin(north) * math.cos(angle) + math.cos(north) * math.sin(angle) * math.cos(bearing)
    east += math.atan2(
        math.sin(bearing) * math.sin(angle) * math.cos(north),
        math.cos(angle) - math.sin(north) * sine,
    )
    degrees = math.degrees(math.asin(sine)), math.degrees(math.remainder(east, math.tau))
    return round(degrees[0], DECIMALS), round(degrees[1], DECIMALS)


def _centre_of_square(latitude: float, longitude: float) -> Place:
    """In radians. Each row has as many squares as fit round the Earth there."""
    rows = math.ceil(math.pi * EARTH_RADIUS_KM / SQUARE_KM)
    row = min(math.floor((latitude + 90) / 180 * rows), rows - 1)
    north = math.pi * ((row + 0.5) / rows - 0.5)
    columns = math.ceil(math.tau * EARTH_RADIUS_KM * math.cos(north) / SQUARE_KM)
    column = math.floor(longitude % 360 / 360 * columns)
    return north, math.tau * (column + 0.5) / columns
