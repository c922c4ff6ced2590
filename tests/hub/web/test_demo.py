"""`tyndall-hub demo` as a user starts it, and its pages in Chromium."""

import os
import re
import subprocess
import sys
from typing import NamedTuple

import pytest
from playwright.sync_api import expect

from tests.broker import PATIENCE_S
from tests.hub.web.network import OPERATOR_PAGES, PUBLIC_PAGES, client_for

PAGES = [*PUBLIC_PAGES, *OPERATOR_PAGES]
PAGES += [f"{page}?id=library.simulated" for page in ("site", "node")]
# Run in a page: how opaque the surface is in its middle and in its north-west corner.
OPACITIES = """canvas => [0.5, 0.01].map(share => canvas.getContext("2d")
    .getImageData(share * canvas.width, share * canvas.height, 1, 1).data[3])"""
UNNAMED_CONTROLS = """controls => controls.filter(each =>
    !(each.ariaLabel || each.labels?.length || each.textContent.trim())).length"""


class Demo(NamedTuple):
    url: str
    sign_in: str


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """It must end cleanly, having logged nothing and left nothing behind."""
    scratch = tmp_path_factory.mktemp("demo")
    process = subprocess.Popen(
        [sys.executable, "-m", "tyndall_hub", "demo", "--listen", "127.0.0.1:0"],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | {"TMPDIR": str(scratch)},
    )
    try:
        assert "synthetic" in process.stdout.readline()
        yield Demo(*(re.search(r"http\S+", process.stdout.readline())[0] for _ in range(2)))
    finally:
        process.terminate()
        rest, _ = process.communicate(timeout=PATIENCE_S)
    assert (process.returncode, rest, list(scratch.iterdir())) == (0, "", [])


def test_the_town_has_its_plume_and_its_sick_nodes(demo):
    with client_for(demo.url) as web:
        web.get(demo.sign_in)
        nodes, status = web.get("api/nodes").json(), web.get("api/status").json()
        forecast = web.get("api/forecast", params={"node": nodes[0]["id"]}).json()
    assert all(node["simulated"] for node in nodes)
    assert (nodes[0]["name"], nodes[0]["category"]) == ("Foundry Road", "Unhealthy")
    troubles = {node["name"]: node["trouble"] for node in nodes if node["trouble"]}
    assert troubles.pop("Water Tower") in ("Offline", "Silent")
    assert troubles == {
        "Library": "Drifting",
        "Sports Ground": "Stuck",
        "Orchard Close": "Fault",
        "Allotments": "Paused",
        "Quarry View": "Fault",
    }
    assert (status["collecting"], status["dropped"]) == (True, {})
    assert len(forecast["hours"]) == 24
    assert forecast["score"]["hours"] > 100


def test_the_map_fades_estimates_and_replays(page, demo):
    page.goto(demo.url)
    expect(page.locator("#map-note")).to_contain_text(re.compile(r"left out.*off by \d"))
    middle, corner = page.locator(".surface").evaluate(OPACITIES)
    assert corner < middle / 2

    page.press("#map", "Enter")
    expect(page.locator(".leaflet-popup")).to_contain_text(re.compile(r"About \d.*between \d"))
    page.keyboard.press("Escape")
    expect(page.locator(".leaflet-popup")).to_have_count(0)
    page.click("#map", position={"x": 70, "y": 30})
    expect(page.locator(".leaflet-popup")).to_contain_text("90 % interval")

    in_plume = page.locator(".pin.us-3")
    expect(in_plume.first).to_be_visible()
    page.press("#replay-slider", "Home")
    expect(in_plume).to_have_count(0)
    expect(page.locator("#replaying")).to_be_visible()
    page.keyboard.press("End")
    page.keyboard.press("ArrowLeft")
    page.click("#replay-play")
    expect(page.locator("#replaying")).to_be_hidden()
    expect(in_plume.first).to_be_visible()


def test_an_alert_shows_the_node_against_its_neighbours(page, demo):
    page.goto(demo.sign_in)
    page.goto(f"{demo.url}alerts")
    drift = page.locator("article", has_text="Library")
    expect(drift).to_contain_text("What to do: Clean its inlet")
    drift.locator(".plot").press("End")
    for _ in range(14):  # To before the plume.
        page.keyboard.press("ArrowLeft")
    expect(drift.locator(".readout time")).not_to_be_empty()
    own, implied = map(float, drift.locator(".readout b").all_inner_texts())
    assert own < 0.7 * implied
    expect(page.get_by_role("row", name="Mill Pond")).to_contain_text("Stuck on one value")


def test_the_roll_out_says_who_has_the_model_and_who_refused(page, demo):
    page.goto(demo.sign_in)
    page.goto(f"{demo.url}status")
    expect(page.locator("#rollout dd")).to_have_text(["21", "1", "1"])
    first, second = (page.locator("#rollout tbody tr").nth(row) for row in (0, 1))
    expect(first).to_contain_text(re.compile("Beacon Hill.*Refused.*rollout.public_key", re.S))
    expect(second).to_contain_text(re.compile("Water Tower.*Waiting", re.S))


def test_every_page_fits_a_phone_offline_and_says_that_it_is_synthetic(page, demo):
    page.set_viewport_size({"width": 360, "height": 6000})
    failed = []
    page.on("response", lambda response: response.status >= 400 and failed.append(response.url))
    page.goto(f"{demo.url}about?lang=es")  # Its words are the longer.
    page.goto(demo.sign_in)
    for path in PAGES:
        page.goto(demo.url + path)
        expect(page.get_by_text("Datos sintéticos.")).to_be_visible()
        expect(page.locator(".plot canvas")).to_have_count(page.locator("[data-chart]").count())
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
        controls = page.locator("a, button, select, input:not([type=hidden])")
        assert controls.evaluate_all(UNNAMED_CONTROLS) == 0, path
    assert failed == page.outside == []
