"""The pages in Chromium, on small stores. `test_demo` drives the map's surface and the alerts."""

import re

from playwright.sync_api import expect

from tests.hub.web.network import DAY, MARKUP, NOW, add_node, serving


def add_three(store):
    add_node(store, "park", [4] * 48, live=4, name="Park", place=(50.0, 8.0))
    add_node(store, "road", [40] * 47 + [41], live=42, name="Road", place=(50.01, 8.02))
    add_node(store, "yard", [20] * 48, live=20, name="Yard", place=(50.02, 8.0))


def test_the_overview_updates_itself_and_says_when_it_cannot(page, sqlite_store):
    add_node(sqlite_store, "park", [4] * 12, live=4, place=None)
    now = [NOW]
    page.clock.install()
    with serving(sqlite_store, clock=lambda: now[0], await_exit=True) as web:
        page.goto(str(web.base_url))
        expect(page.get_by_text("no sensor has a location")).to_be_visible()
        add_node(sqlite_store, "park", live=70)
        page.clock.fast_forward(31_000)
        expect(page.locator("h1")).to_have_text("The air is unhealthy")
        expect(page.locator(".pin")).to_have_text("70 park")
        expect(page.locator("#no-map")).to_be_empty()
        expect(page.locator(".pin")).to_be_visible()
        expect(page.locator("#map-note")).to_contain_text("is not shown: the map needs")

        now[0] += DAY
        page.clock.fast_forward(31_000)
        expect(page.locator("tr.stale")).to_contain_text("Out of date")
        expect(page.locator(".pin.unknown")).to_have_text("– park")
        expect(page.get_by_role("alert")).to_be_hidden()
    page.clock.fast_forward(31_000)
    expect(page.get_by_role("alert")).to_contain_text("This page is out of date")


def test_a_keyboard_sorts_the_list_opens_a_pin_and_reads_the_chart(page, sqlite_store):
    add_three(sqlite_store)
    names = page.locator(".sensors tbody th")
    with serving(sqlite_store) as web:
        page.goto(str(web.base_url))
        expect(names).to_have_text(["Road", "Yard", "Park"])
        page.press("#sort-name", "Enter")
        expect(names).to_have_text(["Park", "Road", "Yard"])
        page.keyboard.press("Enter")
        expect(names).to_have_text(["Yard", "Road", "Park"])
        page.go_back()
        expect(names).to_have_text(["Park", "Road", "Yard"])

        expect(page.locator(".pin")).to_have_count(3)
        page.press("#map", "Tab")
        page.keyboard.press("Enter")
        expect(page.locator(".leaflet-popup")).to_contain_text("42.0 µg/m³. US AQI 112, Unhealthy")
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text("Road")

        page.press("#history .plot", "End")
        expect(page.locator("#history .readout")).to_contain_text(
            re.compile("PM2.541.0Raw sensor123.*20.5–82.0Thu 21 Mar, 20:00")  # 11:00 in UTC.
        )
        expect(page.locator("#now time")).to_have_text("21 Mar 2024, 21:10")
        page.press("#span-year", "Enter")
        expect(page.locator("#history .readout")).to_contain_text("Daily mean")
        expect(page.locator("#span-year")).to_be_focused()


def test_the_chosen_index_is_remembered_and_nodes_are_compared(page, sqlite_store):
    add_three(sqlite_store)
    with serving(sqlite_store) as web:
        page.goto(str(web.base_url))
        page.get_by_role("link", name="European index").click()
        expect(page.locator(".sensors .chip")).to_have_text(["Moderate", "Moderate", "Good"])
        page.locator(".sensors").get_by_role("link", name="Road").click()
        expect(page.locator("#now h2")).to_have_text("The air here is moderate")
        with page.expect_download() as download:
            page.get_by_role("link", name="Hours of 2024").click()
        assert len(download.value.path().read_text().splitlines()) == 1 + 48

        page.locator("main").get_by_role("link", name="Compare").click()
        expect(page.locator(".readout span")).to_have_text(["Road"])
        page.select_option("#other", label="Park")
        page.click("#add")
        expect(page.locator(".readout span")).to_have_text(["Road", "Park"])
        page.get_by_role("link", name="Remove Road").click()
        expect(page.locator("tbody tr")).to_have_text([re.compile(r"Park\s+4.0\s+4.0\s+28\s%")])


def test_tiles_load_only_when_asked_for_or_configured(page, sqlite_store):
    add_three(sqlite_store)
    with serving(sqlite_store) as web:
        page.goto(str(web.base_url))
        expect(page.locator(".pin")).to_have_count(3)
        assert page.outside == []
        with page.expect_request("https://tile.openstreetmap.org/**") as tile:  # Intercepted.
            page.get_by_label("Street map").check()
        assert tile.value.headers["referer"] == str(web.base_url)
        expect(page.locator("#map")).to_contain_text("© OpenStreetMap contributors")
    own = {"tile_url": "https://tiles.example/{z}/{x}/{y}.png", "tile_credit": MARKUP}
    with serving(sqlite_store, **own) as web:
        with page.expect_request("https://tiles.example/**"):
            page.goto(str(web.base_url))
        expect(page.locator(".leaflet-control-attribution")).to_have_text(MARKUP)


def test_scripts_keep_a_name_as_text(page, sqlite_store):
    add_node(sqlite_store, "same mast", live=1)
    add_node(sqlite_store, "a/b?c", [9] * 5, live=9, name=MARKUP)
    with serving(sqlite_store) as web:
        page.goto(str(web.base_url))
        page.click(".pin")
        expect(page.locator(".leaflet-popup h3")).to_have_text([MARKUP, "same mast"])
        page.locator(".leaflet-popup").get_by_role("link", name=MARKUP).click()
        page.locator("main").get_by_role("link", name="Compare").click()
        expect(page.locator(".readout span")).to_have_text(MARKUP)
        expect(page.locator("main img")).to_have_count(0)
