import json
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import numpy as np
import onnx
import onnx.parser
import pytest

from tests.hub.fleet import HOUR, MARCH
from tests.services import OpenMeteoService, serving
from tyndall_hub.config.forecast import ForecastSettings
from tyndall_hub.forecasts import Outlook, current, score
from tyndall_hub.forecasts.hourly import update_forecasts
from tyndall_hub.forecasts.scoring import update_scores
from tyndall_hub.forecasts.weather import MAX_PLACES, fetch_weather, places_of
from tyndall_hub.store import forecasts, ingest, maintenance, nodes
from tyndall_shared.errors import TyndallError
from tyndall_shared.hours import stamp
from tyndall_shared.model_card import METADATA_KEY, ModelCard
from tyndall_shared.open_meteo import OpenMeteo

FIXTURES = Path(__file__).parents[1] / "fixtures"
LAST = MARCH + 10 * HOUR  # The newest hour.
NOW = LAST + HOUR + 90
# In place of a forecast it gives what it was fed: the newest hour, the sum of the neighbours'
# newest, and the temperature in that hour and the next. A missing value counts as 0.
ECHO = """
<ir_version: 8, opset_import: ["" : 17]>
echo (float[N, 168, 1] window, float[N] time, float[N] level, float[N, 168, 8] neighbours,
      float[N, 48, 8] weather) => (float[N, 24, 4] estimate)
<int64[1] newest = {-1}, int64[1] site_axis = {2}, int64[1] now = {23}, int64[1] next = {24},
 int64[1] temperature = {0}, float zero = {0}, int64[3] repeats = {1, 24, 1}>
{
    own = Gather<axis = 1>(window, newest)
    others = Gather<axis = 1>(neighbours, newest)
    absent = IsNaN(others)
    present = Where(absent, zero, others)
    total = ReduceSum(present, site_axis)
    temperatures = Gather<axis = 2>(weather, temperature)
    past = Gather<axis = 1>(temperatures, now)
    ahead = Gather<axis = 1>(temperatures, next)
    fed = Concat<axis = 2>(own, total, past, ahead)
    missing = IsNaN(fed)
    filled = Where(missing, zero, fed)
    estimate = Tile(filled, repeats)
}
"""


@pytest.fixture(scope="module")
def echo(tmp_path_factory):
    card = ModelCard(
        kind="forecast",
        name="echo",
        channels=("pm25",),
        window_hours=168,
        ranges={},
        period=("", ""),
        neighbours=8,
        weather=("temperature",),
    )
    model, path = onnx.parser.parse_model(ECHO), tmp_path_factory.mktemp("model") / "echo.onnx"
    onnx.helper.set_model_props(model, {METADATA_KEY: msgspec.json.encode(card).decode()})
    onnx.save(model, path)
    return path


def add(store, node, values, place=None, last_s=LAST):
    """`values` end with the hour at `last_s`."""
    simulated = node.endswith(".simulated")
    row = {"temperature": -5.0, "flags": "simulated" if simulated else ""}
    with store.write() as db:
        key = nodes.register(db, [node], simulated=simulated)[node]
        if place:
            nodes.update(db, {key: {"latitude": place[0], "longitude": place[1]}})
        ages = enumerate(reversed(values))
        ingest.add_hours(
            db, [row | {"node": key, "time": last_s - n * HOUR, "pm25": v} for n, v in ages]
        )
    return key


def outlook(store, node, now_s=NOW):
    with store.read() as db:
        return current(db, nodes.find(db, node), now_s)


def fed(store, node, now_s=NOW):
    return outlook(store, node, now_s).hours[0].tolist()


def test_each_node_is_forecast_once_with_the_neighbours_it_can_trust(store, echo):
    add(store, "a", [1.0], (10, 179.99))
    add(store, "across-the-date-line", [2.0], (10, -179.99))
    paused = add(store, "paused", [4.0], (10, 179.98))
    with store.write() as db:
        period = {"node": paused, "state": "paused", "start_s": LAST, "note": ""}
        db.execute(maintenance.table.insert(), period)
    add(store, "far", [8.0], (12, 179.99))
    add(store, "nowhere", [16.0])
    add(store, "x.simulated", [32.0], (10, 179.99))
    add(store, "y.simulated", [64.0], (10, 179.99))
    add(store, "uncalibrated", [3.0, None], (10, 179.99))
    settings = ForecastSettings(model=echo)
    assert update_forecasts(store, settings, NOW - 60) == 1  # Only `uncalibrated`, an hour before.
    assert update_forecasts(store, settings, NOW) == 7
    assert fed(store, "a") == [1, 2, -5, 0]
    sums = {"paused": 3, "far": 0, "nowhere": 0, "x.simulated": 64}
    assert {node: fed(store, node)[1] for node in sums} == sums
    assert "simulated" in outlook(store, "x.simulated").flags
    assert (outlook(store, "a").source, outlook(store, "a").neighbours) == ("hub", 1)
    add(store, "late", [5.0])
    assert update_forecasts(store, settings, NOW + 600) == 1
    assert outlook(store, "a", NOW + HOUR) and not outlook(store, "a", NOW + 2 * HOUR)


def test_only_the_eight_nearest_count(sqlite_store, echo):
    for number in range(70):
        add(sqlite_store, f"n{number}", [float(number)], (0, number / 100))
    update_forecasts(sqlite_store, ForecastSettings(model=echo), NOW)
    assert fed(sqlite_store, "n0")[:2] == [0, sum(range(1, 9))]
    assert fed(sqlite_store, "n69")[:2] == [69, sum(range(61, 69))]


def test_weather_that_is_down_or_stale_costs_only_itself(store, echo):
    settings = ForecastSettings(model=echo, weather=True)
    add(store, "a", [1.0] * 40, (45.04, 7.66), LAST + 39 * HOUR)
    add(store, "nowhere", [1.0])
    with serving(OpenMeteoService(today=datetime.fromtimestamp(MARCH, UTC))) as server:
        service = OpenMeteo(server.url)
        fetch_weather(store, service, NOW)
        fetch_weather(store, service, NOW + 600)
        [(_, query)] = server.requests
        server.failures.append((503, "down"))
        with pytest.raises(TyndallError, match="503"):
            fetch_weather(store, service, NOW + HOUR)
    assert (query["latitude"], query["longitude"]) == ("45.0", "7.7")
    for hours_later, temperatures in {0: [10, 11], 5: [15, 16], 30: [-5, 0]}.items():
        now_s = NOW + hours_later * HOUR
        update_forecasts(store, settings, now_s)
        assert fed(store, "a", now_s)[2:] == temperatures
        assert outlook(store, "a", now_s).weather == (hours_later < 30)
    assert fed(store, "nowhere")[2:] == [-5, 0]


def test_a_wide_network_stays_within_the_weather_services_limits(sqlite_store):
    with sqlite_store.write() as db:
        keys = nodes.register(db, map(str, range(1000))).values()
        nodes.update(db, {k: {"latitude": 45 + k % 30 / 9, "longitude": k / 200} for k in keys})
        assert MAX_PLACES / 2 < len(places_of(nodes.every(db))) <= MAX_PLACES


@pytest.mark.parametrize(("version", "neighbours"), [("v1", 0), ("v2", 1)])
def test_a_trained_forecaster_of_each_format_works(sqlite_store, version, neighbours):
    add(sqlite_store, "a", [20.0] * 168, (1, 1))
    add(sqlite_store, "b", [20.0] * 168, (1, 1))
    update_forecasts(
        sqlite_store, ForecastSettings(model=FIXTURES / version / "forecast.onnx"), NOW
    )
    made = outlook(sqlite_store, "a")
    value, low, high, chance = made.hours.T
    assert ((low < value) & (value < high) & (chance <= 1)).all() and 10 < value[0] < 30
    assert (made.neighbours, made.starts_s[0]) == (neighbours, LAST + HOUR)


def test_without_a_model_the_nodes_own_forecast_is_shown_and_scored(sqlite_store):
    key = add(sqlite_store, "a", [10.0])
    hour = {"pm25": 13.0, "pm25_low": 9.0, "pm25_high": 20.0, "exceedance": 0.25}
    payload = {"time": stamp(LAST), "level": 35.0, "hours": [hour] * 24, "flags": [], "model": "m"}
    with sqlite_store.write() as db:
        nodes.update(db, {key: {"forecast": json.dumps(payload)}})
    assert update_forecasts(sqlite_store, ForecastSettings(), NOW) == 1
    assert outlook(sqlite_store, "a").source == "node" and fed(sqlite_store, "a") == [
        13,
        9,
        20,
        0.25,
    ]
    assert outlook(sqlite_store, "a", NOW + 2 * HOUR) is None
    add(sqlite_store, "a", [14.0], last_s=LAST + HOUR)
    update_scores(sqlite_store, NOW + HOUR)
    with sqlite_store.read() as db:
        assert score(db, key).by_horizon == {1: (1, 4)}


def test_the_score_is_of_what_came_and_storage_is_bounded(store):
    real, simulated = add(store, "a", [10.0]), add(store, "s.simulated", [10.0])
    flat = np.tile(np.float32([12, 11, 14, 0]), (24, 1))
    with store.write() as db:
        made = Outlook(LAST, "hub", "m", [], 35.0, 0, False, flat)
        forecasts.add(db, [made.row(real), made.row(simulated)])
    update_scores(store, NOW)
    with store.read() as db:
        assert score(db) is None
    add(store, "a", [13.0, None, 19.0], last_s=LAST + 3 * HOUR)
    add(store, "s.simulated", [500.0], last_s=LAST + HOUR)
    for days in (1, 2, 8):  # Scoring again counts nothing twice.
        update_scores(store, NOW + days * 24 * HOUR)
    with store.read() as db:
        scored = score(db)
        assert scored == score(db, real) and score(db, simulated).rmse == 488
        assert forecasts.first_time(db, 0) is None
    assert (scored.hours, scored.rmse, scored.coverage) == (2, 5, 0.5)
    assert scored.persistence_rmse == pytest.approx(45**0.5)
    assert scored.by_horizon == {1: (1, 3), 3: (7, 9)}
    update_scores(store, NOW + 31 * 24 * HOUR)
    with store.read() as db:
        assert score(db) is None
