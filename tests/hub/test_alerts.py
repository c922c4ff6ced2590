"""Alerts, on synthetic towns."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pandas as pd
import pytest

from tests.hub.fleet import health, state
from tests.hub.synthetic_network import DAY, HOUR, START, add, places, readings
from tyndall_hub import alerts, pausing
from tyndall_hub.alerts import scan
from tyndall_hub.config.alerts import AlertSettings
from tyndall_hub.store import Store, checkpoints, exclusions, nodes, notes
from tyndall_shared.errors import TyndallError

TOWN = places(3)


def town(days):
    return readings(days, side=3)


def day(number):
    return START + int(number * DAY)


def examined(store, table, **more):
    """(node, kind, day raised, day cleared), oldest first, once the table has been added."""
    add(store, table, where=TOWN, **more)
    alerts.catch_up(store, day(1000))
    return listed(store)


def listed(store):
    return [
        (
            each.node,
            each.kind,
            (each.raised - START) / DAY,
            each.cleared and (each.cleared - START) / DAY,
        )
        for each in reversed(alerts.list_alerts(store))
    ]


def scale(table, site, factor, first_day, last_day=1000):
    table.loc[day(first_day) : day(last_day) - 1, site] *= factor
    return table


@pytest.mark.parametrize("factor", [0.4, 0.67, 1.5, 2])
def test_a_changed_gain_is_named_within_five_days_and_accuses_no_neighbour(sqlite_store, factor):
    table = scale(town(26), 4, factor, 20)
    assert examined(sqlite_store, table) == [("n4", "drift", 25, None)]
    [alert] = alerts.list_alerts(sqlite_store)
    percent = int(alert.seen.split("%")[0].split()[-1])
    assert alert.since == day(20) and percent == pytest.approx(100 * factor, rel=0.08)
    assert ("new source" in alert.advice) == (factor > 1)


def test_smoke_over_the_town_barbecues_and_unlike_units_are_not_drift(sqlite_store):
    table = town(30) * np.linspace(0.7, 1.4, 9)
    scale(table, table.columns, 15, 18, 26)
    for evening in range(15, 30):
        scale(table, 2, 20, evening + 0.75, evening + 0.9)
    scale(table, 7, 4, 20, 22)
    assert examined(sqlite_store, table) == []


def test_drift_stays_open_past_its_baseline_and_clears_once_when_repaired(sqlite_store):
    table = scale(town(95), 4, 0.55, 18, 75)[[1, 3, 4, 5, 7]]
    assert examined(sqlite_store, table) == [("n4", "drift", 23, 78)]


def test_a_node_that_was_wrong_before_it_moved_settles(sqlite_store):
    table = scale(town(50), 4, 1.8, 0, 20)[[1, 3, 4, 5, 7]]
    assert examined(sqlite_store, table) == [("n4", "drift", 25, 34)]


def test_a_node_that_always_read_low_is_named_until_that_is_accepted(sqlite_store, hub):
    table = scale(town(50), 4, 0.4, 0)[[1, 3, 4, 5, 7]]
    assert examined(sqlite_store, table.loc[: day(19) - 1]) == [("n4", "drift", 17, None)]
    pausing.resume(sqlite_store, "n4", day(19), accept=True)
    assert examined(sqlite_store, table.loc[day(19) :]) == [("n4", "drift", 17, 19)]
    with pytest.raises(SystemExit, match="none to accept"):
        hub("resume", "n1", "--accept", "--store", sqlite_store.location)


@pytest.mark.parametrize(
    ("factor", "first_day", "accept", "raised"), [(0.4, 0, True, 17), (0.6, 20, False, 25)]
)
def test_older_history_does_not_undo_a_resume(sqlite_store, factor, first_day, accept, raised):
    table = scale(town(56), 4, factor, first_day)[[1, 3, 4, 5, 7]]
    examined(sqlite_store, table.loc[day(4) : day(27) - 1])
    pausing.resume(sqlite_store, "n4", day(27.3), accept)
    assert [each[3] for each in examined(sqlite_store, table.loc[day(27) :])] == [27.3]
    examined(sqlite_store, table.loc[day(2) :])
    assert examined(sqlite_store, table) == [("n4", "drift", raised, 27.3)]


def test_older_history_does_not_reopen_the_last_alert_of_a_repaired_node(sqlite_store):
    table = town(6)
    table.loc[day(3) :] = 33.0
    examined(sqlite_store, table.loc[day(1) :, [0]])
    pausing.resume(sqlite_store, "n0", day(9))
    assert examined(sqlite_store, table[[0]]) == [("n0", "stuck", 97 / 24, 9)]


def test_a_new_calibration_is_not_drift(sqlite_store):
    table = scale(town(28), 4, 1.6, 20)
    model = pd.DataFrame("old", table.index, table.columns)
    model.loc[day(20) :, 4] = "new"
    assert examined(sqlite_store, table, model=model) == []


def test_simulated_nodes_never_judge_a_real_one(sqlite_store):
    table = town(26)
    add(
        sqlite_store,
        scale(table.copy(), table.columns, 3, 20),
        where=TOWN,
        simulated=True,
        prefix="s",
    )
    assert examined(sqlite_store, table[[4]]) == []


def troubled_town():
    table = scale(town(32), 4, 0.5, 18, 26)
    table.loc[day(3) : day(5) - 1, 0] = 12.0
    table.loc[day(7.9) : day(13.5) - 1, 1] = np.nan
    table.loc[day(30) :, 2] = np.nan
    return table


def test_alerts_are_the_same_however_the_hours_arrive(store, tmp_path, monkeypatch):
    table = troubled_town()
    expected = examined(store, table)
    assert [each[:2] for each in expected] == [
        ("n0", "stuck"),
        ("n1", "silent"),
        ("n4", "drift"),
        ("n2", "silent"),
    ]
    assert [each[2:] for each in expected[2:]] == [(23, 29), (30.125, None)]
    with Store(tmp_path / "in parts.sqlite") as other:
        for first in range(0, len(table), 65):
            found = examined(other, table.iloc[first : first + 65])
        assert found == expected
    monkeypatch.setattr(scan, "BATCH_DAYS", 9)
    monkeypatch.setattr(scan, "BATCH_NODES", 5)
    with Store(tmp_path / "backwards.sqlite") as other:
        examined(other, table.loc[day(15) :])
        assert examined(other, table.loc[: day(15) - 1]) == expected


def test_the_chart_has_the_node_against_what_its_neighbours_imply(sqlite_store):
    healthy = scale(town(26), 4, 1.3, 0)
    examined(sqlite_store, scale(healthy.copy(), 4, 0.5, 20))
    chart = alerts.against_neighbours(sqlite_store, "n4", day(15), day(26))
    assert (chart["implied"] / healthy[4]).median() == pytest.approx(1, abs=0.03)
    assert (chart["pm25"] / chart["implied"]).loc[day(20) :].median() == pytest.approx(
        0.5, abs=0.03
    )


def test_stuck_goes_by_the_raw_value_and_allows_for_clean_air(sqlite_store):
    table = town(6)
    raw = table.copy()
    raw.loc[day(1) : day(3) - 1, 0] = 33.0
    raw[1] = 0.0
    assert examined(sqlite_store, table, pm25_raw=raw) == [
        ("n1", "stuck", 25 / 24, None),
        ("n0", "stuck", 49 / 24, 3),
    ]
    clean = (town(6) / 20)[[2, 3, 4]]
    clean.loc[day(1) : day(3.5) - 1, 2], clean[3] = 0.0, 0.0
    found = examined(sqlite_store, clean, simulated=True, prefix="s")
    assert [each for each in found if each[0][0] == "s"] == [("s3", "stuck", 3, None)]


def test_a_stuck_alert_stays_one_alert_day_after_day_and_clears_when_the_value_moves(sqlite_store):
    table = town(5)[[0]]
    table.loc[day(1) : day(4.5) - 1] = 33.0
    found = [examined(sqlite_store, table.loc[day(n) : day(n + 1) - 1]) for n in range(5)]
    still_stuck, cleared = ([("n0", "stuck", 49 / 24, end)] for end in (None, 4.5))
    assert found == [[], [], still_stuck, still_stuck, cleared]


def test_a_paused_node_has_no_alerts_and_starts_afresh(store, hub):
    table = scale(town(34), 4, 0.6, 18)[[1, 3, 4, 5, 7]]
    table.loc[day(24.5) : day(26), 4] = np.nan
    examined(store, table.loc[: day(24) - 1])
    pausing.take_out(store, "n4", "paused", "moving it", day(24))
    assert examined(store, table.loc[day(24) : day(27) - 1]) == [("n4", "drift", 23, 24)]
    assert "n4: paused since 2024-03-25T00:00:00Z: moving it" in hub(
        "alerts", "--store", store.location
    )
    pausing.resume(store, "n4", day(27))
    assert examined(store, table.loc[day(27) :]) == [("n4", "drift", 23, 24)]
    assert "paused" not in hub("alerts", "--store", store.location)


def test_the_commands(sqlite_store, hub, tmp_path):
    add(sqlite_store, troubled_town(), where=TOWN, prefix="=n")
    store, out = ("--store", sqlite_store.location), tmp_path / "alerts.csv"
    hub("alerts", "--out", out, *store)
    written = pd.read_csv(out, keep_default_na=False)
    assert written.iloc[2, :5].tolist() == [
        "'=n4",
        "drift",
        "2024-03-24T00:00:00Z",
        "2024-03-30T00:00:00Z",
        "2024-03-19T00:00:00Z",
    ]
    assert written["cleared"].iloc[3] == ""
    assert hub("alerts", *store).startswith("=n2: silent since 2024-03-31T00:00:00Z\n")
    hub("retire", "=n2", "--note", "closed", "--since", "2024-03-30", *store)
    shown = "No alert is open.\n=n2: retired since 2024-03-30T00:00:00Z: closed\n"
    assert hub("alerts", *store) == shown
    hub("pause", "=n2", *store)
    assert "=n2: paused" in hub("alerts", *store)
    hub("resume", "=n2", *store)
    assert hub("alerts", *store) == "No alert is open.\n"
    for arguments, cause in [
        (("pause", "nobody"), "no node 'nobody'"),
        (("pause", "=n1", "--note", "a\x1b[2J"), "one line"),
        (("pause", "=n1", "--since", "2999-01-01"), "future"),
        (("alerts", "--test-notification"), "set alerts.notify_file"),
    ]:
        with pytest.raises(SystemExit, match=cause):
            hub(*arguments, *store)


class Live:
    """A hub that checks every half hour, and nodes that it hears."""

    def __init__(self, store, settings=AlertSettings()):  # noqa: B008 (it is frozen)
        self.store, self.settings, self.now_s, self.published = store, settings, START, []

    def hear(self, node_id, **problems):
        with self.store.write() as db:
            [key] = nodes.register(db, [node_id]).values()
            report = json.dumps(health(problems=problems))
            nodes.update(db, {key: {"heard_s": self.now_s, "health": report}})

    def run(self, hours, *speakers):
        """The open alerts after so long."""
        for _ in range(int(2 * hours)):
            self.now_s += HOUR // 2
            for node_id in speakers:
                self.hear(node_id)
            alerts.update(self.store, self.now_s, self.settings, self._publish)
        return {(each.node, each.kind) for each in alerts.list_alerts(self.store, open_only=True)}

    def _publish(self, topic, payload, retain):
        assert retain
        self.published.append((topic, json.loads(payload)))


def test_a_silent_node_is_announced_once_and_clears_when_it_speaks(store):
    live = Live(store)
    live.hear("roof/#")
    assert live.run(2.5, "yard") == set()
    assert live.run(3, "yard") == {("roof/#", "silent")}
    assert live.run(0.5, "yard", "roof/#") == set()
    [(topic, raised), (same_topic, cleared)] = live.published
    assert topic == same_topic == "tyndall-hub/alerts/roof%2F%23/silent"
    assert (raised["since"], raised["raised"]) == ("2024-03-01T00:00:00Z", "2024-03-01T03:00:00Z")
    assert (raised["cleared"], cleared["cleared"]) == (None, "2024-03-01T06:00:00Z")


@pytest.mark.parametrize("away", ["hub", "broker"])
def test_nodes_are_not_blamed_for_the_hubs_own_absence(sqlite_store, away):
    live = Live(sqlite_store)
    live.run(0.5, "roof")
    if away == "hub":
        live.now_s += DAY
    else:
        for connected in (False, True):
            with sqlite_store.write() as db:
                notes.put(db, "collector", {"connected": connected})
            assert live.run(0 if connected else 4) == set()
    assert live.run(2.5) == set()
    assert live.run(1) == {("roof", "silent")}


@pytest.mark.parametrize("resent", [True, False])
def test_hours_that_the_hub_missed_are_awaited_but_not_for_ever(sqlite_store, resent):
    table = town(12)
    table.loc[day(3) : day(6), 0] = table.loc[day(9) :, 1] = 20.0
    keys = add(sqlite_store, table.loc[: day(2) - 1], where=TOWN).values()
    alerts.update(sqlite_store, day(2))

    def confirm(days):
        record = checkpoints.Checkpoint(START, day(days) - HOUR + 1, 24 * days, 0, 0)
        with sqlite_store.write() as db:
            checkpoints.save(db, dict.fromkeys(keys, record))

    confirm(2)
    add(sqlite_store, table.loc[day(8) :], where=TOWN)
    live = Live(sqlite_store)
    live.now_s = day(12)
    live.run(0.5)
    if resent:
        add(sqlite_store, table, where=TOWN)
        confirm(12)
    live.run(0.5 if resent else 6)
    stuck = [node for node, kind, *_ in listed(sqlite_store) if kind == "stuck"]
    assert stuck == (["n0", "n1"] if resent else ["n1"])


def test_a_node_retired_from_before_its_last_pause_stays_quiet(store):
    live = Live(store)
    live.run(0.5, "roof")
    pausing.take_out(store, "roof", "paused", "", live.now_s)
    pausing.take_out(store, "roof", "retired", "", live.now_s + 1, START - DAY)
    assert live.run(4) == set() and not live.published


def test_a_fault_that_comes_and_goes_is_one_alert(store):
    live = Live(store)
    for minute in range(0, 60, 5):
        live.now_s = START + 60 * minute
        live.hear("roof", **({} if minute % 10 else {"SPS30": "its fan\0\x1b is blocked"}))
        alerts.update(store, live.now_s)
    [alert] = alerts.list_alerts(store)
    assert (alert.kind, alert.cleared) == ("fault", None)
    assert "SPS30: its fan is blocked" in alert.seen
    assert live.run(0.5, "roof") == set()


@pytest.mark.parametrize(("simulated", "excluded"), [(False, 1), (True, 0)])
def test_a_real_node_with_a_synthetic_model_is_not_trusted(sqlite_store, simulated, excluded):
    with sqlite_store.write() as db:
        key = nodes.register(db, ["roof"], simulated=simulated)["roof"]
        nodes.update(db, {key: {"state": json.dumps(state(START, flags=["synthetic_model"]))}})
    alerts.update(sqlite_store, START)
    with sqlite_store.read() as db:
        assert len(exclusions.between(db, START, START + HOUR)) == excluded
    assert sum("made-up data" in each.seen for each in alerts.list_alerts(sqlite_store)) == excluded


def test_an_imported_simulation_does_not_make_real_sites_silent(sqlite_store):
    add(sqlite_store, town(2).iloc[:24], where=TOWN, kind="imported")
    add(sqlite_store, town(2), where=TOWN, kind="imported", simulated=True, prefix="s")
    alerts.catch_up(sqlite_store, day(3))
    assert listed(sqlite_store) == []


@pytest.fixture
def webhook(tmp_path, monkeypatch):
    """A server that Apprise posts to, and a file with its URL."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if server.status == 200:
                server.messages.append(message)
            self.send_response(server.status)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.messages, server.file = 200, [], tmp_path / "notify"
        server.file.write_text(f"# The operator\n\njson://127.0.0.1:{server.server_port}/\n")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_notification_is_sent_once_even_if_the_service_was_down(sqlite_store, webhook):
    add(sqlite_store, troubled_town().loc[: day(14)], where=TOWN)  # Over, and so never sent.
    live, ids = Live(sqlite_store, AlertSettings(1, webhook.file)), [f"r{n}" for n in range(12)]
    live.now_s = day(15)
    live.run(0.5, *ids)
    webhook.status = 500
    with pytest.raises(TyndallError, match="took the notification"):
        live.run(1)
    webhook.status = 200
    live.run(1)
    live.run(1, "r0")
    raised, cleared = webhook.messages
    assert raised["title"] == "Tyndall: 12 raised, 0 cleared"
    assert "Check its power" in raised["message"] and "And 2 more" in raised["message"]
    assert cleared["title"] == "Tyndall: r0: silent cleared"
    assert len(live.published) == 13


def test_the_notification_file_can_be_tried_and_its_secrets_stay_in_it(hub, webhook, tmp_path):
    (tmp_path / "hub.toml").write_text('[alerts]\nnotify_file = "notify"\n')
    trial = "alerts", "--test-notification", "--config", tmp_path / "hub.toml"
    hub(*trial)
    assert [each["title"] for each in webhook.messages] == ["Tyndall: test"]
    webhook.file.write_text("unknown-scheme://hunter2\n")
    with pytest.raises(SystemExit, match="line 1 of") as caught:
        hub(*trial)
    assert "hunter2" not in str(caught.value)
