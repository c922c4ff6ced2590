import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.hub.record import add_node, add_site
from tyndall_hub import privacy
from tyndall_hub.store import sites
from tyndall_shared.geography import distance_km


@settings(derandomize=True, max_examples=300)
@given(st.text(), st.floats(-90, 90), st.floats(-180, 180))
def test_an_approximate_place_is_some_hundreds_of_metres_off(site, latitude, longitude):
    shown = privacy.approximate_place(site, latitude, longitude)
    assert 0.1 < distance_km(shown, (latitude, longitude)) < 0.9
    assert abs(shown[0]) <= 90
    assert abs(shown[1]) <= 180


def test_no_number_of_sites_at_one_house_tells_more_than_its_square():
    draw = random.Random(1).uniform
    houses = {}
    for _ in range(3000):
        house = draw(39.70, 39.72), draw(-105.03, -105.0)
        shown = tuple(privacy.approximate_place(f"site-{n}", *house) for n in range(4))
        assert all(0.1 < distance_km(each, house) < 0.9 for each in shown)
        houses.setdefault(shown, []).append(house)
    assert len(houses) <= 42
    alike = np.array(max(houses.values(), key=len))
    assert distance_km(alike.min(axis=0), alike.max(axis=0)) == pytest.approx(0.7, abs=0.05)


def test_sites_are_approximate_unless_they_are_stations_indoors_or_declared(sqlite_store):
    place = 39.721234, -105.031234
    add_node(sqlite_store, "home", place)
    add_node(sqlite_store, "station", place, role="reference")
    add_site(sqlite_store, "school", place, privacy="exact")
    add_site(sqlite_store, "bedroom", place, indoor=True)
    add_site(sqlite_store, "shelter", place, privacy="hidden")
    add_site(sqlite_store, "unplaced")
    with sqlite_store.read() as db:
        every = sites.every(db)
    shown = {site.id: (site.latitude, site.longitude) for site in privacy.public_sites(every)}
    # Were this to change between releases, the public would learn a second square.
    assert shown.pop("home") == (39.7182, -105.0271)
    assert shown == {"station": place, "school": place, "unplaced": (None, None)}
    assert privacy.disguised(every[4]).latitude != place[0]
