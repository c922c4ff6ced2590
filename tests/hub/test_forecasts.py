import json
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import numpy as np
import onnx
import onnx.parser
import pytest

from tests.hub.fleet import HOUR, MARCH
from tests.hub.record import add_node, add_site, fill, move, take_out
from tests.services import OpenMeteoService, serving
from tyndall_hub.config import ForecastSettings
from tyndall_hub.forecasts import StoredForecast, current, score, update
from tyndall_hub.forecasts.weather import MAX_PLACES, fetch_weather, places_of
from tyndall_hub.store import forecasts, nodes, sites
from tyndall_hub.store.readings import Origin
from tyndall_hub.store.statements import Action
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


def add(store, node, values, place=None, last_s=LAST, flags=""):
    """`values` end with the hour at `last_s`. Returns the key of the node's own site."""
    flags += "simulated" * node.endswith(".simulated")
    add_node(store, node, place)
    fill(store, node, values, last_s - (len(values) - 1) * HOUR, temperature=-5.0, flags=flags)
    return add_site(store, node)


def outlook(store, site, now_s=NOW):
    with store.read() as db:
        return current(db, sites.find(db, site).key, now_s)


def fed(store, site, now_s=NOW):
    return outlook(store, site, now_s).hours[0].tolist()


def test_each_site_is_forecast_once_with_the_neighbours_it_can_trust(store, echo):
    add_site(store, "indoors", (10, 179.99), indoor=True)
    add(store, "a", [1.0], (10, 179.99), flags="generic_model saturated")
    add(store, "across-the-date-line", [2.0], (10, -179.99))
    add(store, "paused", [4.0], (10, 179.98))
    take_out(store, "paused", Action.PAUSE, LAST)
    add(store, "hidden", [128.0], (10, 179.99))
    add_site(store, "hidden", privacy="hidden")
    add(store, "far", [8.0], (12, 179.99))
    add(store, "indoors", [16.0])
    add(store, "x.simulated", [32.0], (10, 179.99))
    add(store, "y.simulated", [64.0], (10, 179.99))
    settings = ForecastSettings(model=echo)
    assert update(store, settings, NOW - 60) == 0
    assert update(store, settings, NOW) == 7 and not outlook(store, "paused")
    assert fed(store, "a") == [1, 2, -5, 0]
    sums = {"far": 0, "indoors": 0, "x.simulated": 64}
    assert {site: fed(store, site)[1] for site in sums} == sums
    assert "simulated" in outlook(store, "x.simulated").flags
    made = outlook(store, "a")
    assert (made.source, made.neighbours) == ("hub", 1)
    assert made.flags == ["short_window", "generic_model"]
    add(store, "late", [5.0])
    assert update(store, settings, NOW + 600) == 1
    assert outlook(store, "a", NOW + HOUR) and not outlook(store, "a", NOW + 2 * HOUR)


def test_a_forecast_follows_a_correction_and_a_move(sqlite_store, echo):
    settings = ForecastSettings(model=echo)
    add_site(sqlite_store, "school")
    add(sqlite_store, "a", [1.0])
    update(sqlite_store, settings, NOW)
    fill(sqlite_store, "a", [7.0], LAST, origin=Origin.REPLACING_FILE)
    update(sqlite_store, settings, NOW + 60)
    assert fed(sqlite_store, "a")[0] == 7
    move(sqlite_store, "a", "school", LAST)
    update(sqlite_store, settings, NOW + 120)
    assert fed(sqlite_store, "school")[0] == 7 and not outlook(sqlite_store, "a")


def test_only_the_eight_nearest_count(sqlite_store, echo):
    for number in range(66):
        add(sqlite_store, f"n{number}", [float(number)], (0, number / 20))
    update(sqlite_store, ForecastSettings(model=echo), NOW)
    assert fed(sqlite_store, "n0")[:2] == [0, sum(range(1, 9))]
    assert fed(sqlite_store, "n65")[:2] == [65, sum(range(57, 65))]


def test_weather_that_is_down_or_stale_costs_only_itself(store, echo):
    settings = ForecastSettings(model=echo, weather=True)
    add(store, "a", [1.0] * 40, (45.02, 7.68), LAST + 39 * HOUR)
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
        update(store, settings, now_s)
        assert fed(store, "a", now_s)[2:] == temperatures
        assert outlook(store, "a", now_s).weather == (hours_later < 30)
    assert fed(store, "nowhere")[2:] == [-5, 0]


def test_a_wide_network_stays_within_the_weather_services_limits():
    wide = [(45 + number % 30 / 9, number / 200) for number in range(1000)]
    assert MAX_PLACES / 2 < len(places_of(wide)) <= MAX_PLACES


@pytest.mark.parametrize(("version", "neighbours"), [("v1", 0), ("v2", 1)])
def test_a_trained_forecaster_of_each_format_works(sqlite_store, version, neighbours):
    add(sqlite_store, "a", [20.0] * 168, (1, 1))
    add(sqlite_store, "b", [20.0] * 168, (1, 1))
    update(sqlite_store, ForecastSettings(model=FIXTURES / version / "forecast.onnx"), NOW)
    made = outlook(sqlite_store, "a")
    value, low, high, chance = made.hours.T
    assert ((low < value) & (value < high) & (chance <= 1)).all() and 10 < value[0] < 30
    assert (made.neighbours, made.starts_s[0]) == (neighbours, LAST + HOUR)


def test_a_nodes_own_forecast_replaces_the_general_one_while_its_value_is_the_sites(
    sqlite_store, hub
):
    add_site(sqlite_store, "first")
    key, settings = fill(sqlite_store, "a", [10.0], LAST, pm25_raw=30.0), ForecastSettings()
    update(sqlite_store, settings, NOW)
    general = outlook(sqlite_store, "a")
    assert "generic_model" in general.flags and general.hours[0, 1] < 10 < general.hours[0, 2]
    hour = {"pm25": 13.0, "pm25_low": 9.0, "pm25_high": 20.0, "exceedance": 0.25}
    hour["time"] = stamp(LAST + HOUR)
    payload = {"time": stamp(LAST), "level": 35.0, "hours": [hour] * 24, "flags": [], "model": "m"}
    with sqlite_store.write() as db:
        nodes.update_status(db, {key: {"forecast": json.dumps(payload)}})
    assert [update(sqlite_store, settings, NOW) for _ in range(2)] == [1, 0]
    assert fed(sqlite_store, "a") == [13, 9, 20, 0.25]
    hub("calibrate", "builtin", "--store", sqlite_store.location)
    update(sqlite_store, settings, NOW)
    assert outlook(sqlite_store, "a").source == "hub"


def test_the_score_is_of_what_came_and_storage_is_bounded(store):
    def scored(days, site=None):
        add(store, "other", [1.0], last_s=LAST + (days * 24 - 2) * HOUR)
        update(store, ForecastSettings(), NOW + days * 24 * HOUR)
        with store.read() as db:
            return score(db, site)

    real, simulated = add(store, "a", [10.0]), add(store, "s.simulated", [10.0])
    flat = np.tile(np.float32([12, 11, 14, 0]), (24, 1))
    with store.write() as db:
        made = StoredForecast(LAST, real, "hub", "m", [], 35.0, 0, False, flat)
        forecasts.add(db, [made, made._replace(site=simulated)])
    assert scored(1) is None
    add(store, "a", [13.0, None, 19.0], last_s=LAST + 3 * HOUR)
    add(store, "s.simulated", [500.0], last_s=LAST + HOUR)
    first = scored(1)
    assert (first.hours, first.rmse, first.coverage) == (2, 5, 0.5)
    assert first.by_horizon == {1: (1, 3), 3: (7, 9)}
    assert first == scored(2) == scored(8, real) and scored(8, simulated).rmse == 488
    with store.read() as db:
        assert forecasts.between(db, 0, 2**40) == []
    add(store, "s.simulated", [5.0], last_s=LAST + HOUR)  # Its forecast is no longer kept.
    assert scored(9, simulated) is None and scored(9) == first
    assert scored(32) is None
