"""What the API says of the air between the nodes, and of nodes in trouble."""

from datetime import UTC, datetime

import numpy as np
import pytest

from tests.hub.fleet import HOUR
from tests.hub.web.network import DAY, NOW, THIS_HOUR, add_node, serving
from tyndall_hub import interpolation, pausing
from tyndall_hub.store import alerts as stored_alerts
from tyndall_hub.store.alerts import AlertKind, StoredAlert
from tyndall_hub.web.views.alerts import Alert
from tyndall_shared.hours import stamp


def add_grid(store, end=THIS_HOUR):
    """Nine nodes a kilometre apart, with three times the air in the north as in the south."""
    random = np.random.default_rng(0)
    air = np.append(random.uniform(5, 20, 47), 10)
    for number in range(9):
        row, column = divmod(number, 3)
        hours = ((1 + row) * air * random.uniform(0.98, 1.02, len(air))).tolist()
        add_node(store, f"n{number}", hours, end=end, place=(50 + row / 111, 8 + column / 71))
    interpolation.refit(store, NOW)


def test_the_surface_follows_the_nodes_and_states_its_error(store):
    add_grid(store)
    area = {"south": 50, "north": 50.018, "west": 8, "east": 8.028}
    with serving(store) as web:
        surface = web.get("api/surface", params=area).json()
        spot = web.get("api/estimate?latitude=50.009&longitude=8.007").json()
        far = web.get("api/estimate?latitude=40&longitude=8")
        neighbours = web.get("api/neighbours", params={"node": "n4", "start": stamp(NOW - DAY)})
    grid = surface["grid"]
    assert grid["time"] == spot["time"] == stamp(THIS_HOUR - HOUR)
    assert np.mean(grid["pm25"], axis=1)[[0, -1]] == pytest.approx([30, 10], rel=0.2)
    assert f"off by {interpolation.accuracy(store).rmse:.1f} µg/m³" in surface["note"]
    assert spot["pm25_low"] < 20 < spot["pm25_high"]
    assert (far.status_code, far.json()["detail"][:14]) == (404, "No node within")
    assert neighbours.json()["implied"][-2] == pytest.approx(20, rel=0.1)


def test_with_too_few_nodes_it_says_why_there_is_no_surface(store):
    add_node(store, "alone", [5] * 48)
    with serving(store) as web:
        surface = web.get("api/surface").json()
    assert surface["grid"] is None
    assert "this network has 1" in surface["note"]


def test_an_old_surface_is_replayed_but_never_shown_as_the_present(sqlite_store):
    add_grid(sqlite_store, end=THIS_HOUR - DAY)
    with serving(sqlite_store) as web:
        assert web.get("api/surface").json()["grid"] is None
        last = {"time": web.get("api/map").json()["last_hour"]}
        assert web.get("api/surface", params=last).json()["grid"]["time"] == last["time"]
        highest = web.get("api/map", params=last).json()["nodes"][0]
    assert (highest["pm25"], highest["level"]) == (pytest.approx(30, rel=0.03), 1)


def test_a_node_that_may_read_low_gives_no_advice_and_one_that_reads_high_still_warns(store):
    def drift(key, factor):
        details = {"factor": factor, "usual": {}}
        return StoredAlert(key, AlertKind.DRIFT, NOW - 5 * DAY, NOW - DAY, None, True, details)

    low, high = add_node(store, "low", [4] * 3), add_node(store, "high", [60] * 3)
    with store.write() as db:
        stored_alerts.save(db, [drift(low, 0.4), drift(high, 2.0)])
    with serving(store) as web:
        nodes, page = web.get("api/nodes").json(), web.get("node?id=low").text
        assert "2 open alerts" in web.get("alerts").text
        (alert,) = web.get("api/alerts?node=low").json()
    assert [(node["id"], node["category"], node["trouble"]) for node in nodes] == [
        ("high", "Unhealthy", "Drifting"),
        ("low", None, "Drifting"),
    ]
    assert "This reading may be wrong" in page
    assert "outdoors" not in page
    assert (alert["kind"], alert["since"], alert["cleared"]) == (
        "drift",
        stamp(NOW - 5 * DAY),
        None,
    )


def test_days_on_which_a_node_was_stuck_are_marked(store):
    midnight = THIS_HOUR - 12 * HOUR
    key = add_node(store, "a", [20] * 24 + [0] * 24 + [20] * 24, end=midnight)
    began, ended = midnight - 2 * DAY, midnight - DAY
    with store.write() as db:
        stored_alerts.save(
            db, [StoredAlert(key, AlertKind.STUCK, began, ended, ended, True, {"value": 0})]
        )
    with serving(store) as web:
        days = web.get("api/summaries?period=day&first=2024-03-01").json()
        assert [day["doubtful"] for day in days] == [False, True, False]
        assert web.get("api/summaries?period=year").json()[0]["doubtful"]
        assert "<small>19</small> 0?</td>" in web.get("node?id=a").text
        (marker,) = web.get("api/map", params={"time": stamp(began)}).json()["nodes"]
    assert (marker["pm25"], marker["level"]) == (0, None)


def test_a_paused_node_is_marked_and_a_retired_one_keeps_only_its_page(store):
    for state in ("paused", "retired"):
        add_node(store, state, [4] * 3)
        pausing.take_out(store, state, state, f"<b>{state}</b>", NOW)
    with serving(store) as web:
        (node,) = web.get("api/nodes").json()
        assert (node["id"], node["trouble"], node["level"]) == ("paused", "Paused", None)
        assert "&lt;b&gt;retired&lt;/b&gt;" in web.get("node?id=retired").text
        status = web.get("status").text
    assert "&lt;b&gt;paused" in status
    assert "Not connected" in status


def test_an_open_alert_of_long_ago_is_charted_where_it_arose():
    since, raised, now = (
        datetime(*day, tzinfo=UTC) for day in [(2019, 6, 1), (2019, 6, 6), (2026, 1, 1)]
    )
    words = dict.fromkeys(("node", "name", "kind", "title", "seen", "advice"), "")
    start, end = Alert(since=since, raised=raised, cleared=None, **words).chart_period(now)
    assert start < since < raised < end
