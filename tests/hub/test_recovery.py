"""The search for gaps, on an injected clock and with the broker's part played here."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.hub.fleet import HOUR, MARCH, health, hourly, record, resent
from tests.hub.record import fill
from tyndall_hub.sources.limits import Dropped
from tyndall_hub.sources.tyndall.inbox import Batch, Inbox
from tyndall_hub.sources.tyndall.recovery import Recovery
from tyndall_hub.sources.tyndall.writer import Writer
from tyndall_hub.store import Store, nodes, readings

NOW = MARCH + 3 * 8760 * HOUR


def times(*hour_ranges):
    return [MARCH + hour * HOUR for each in hour_ranges for hour in each]


class Network:
    """`mangle` may change each answer before the hub gets it."""

    def __init__(self, store, mangle=lambda messages: messages):
        self.store, self.mangle, self.seconds = store, mangle, 0.0
        self.records, self.requests, self.resent_hours, self.most_at_once = {}, [], 0, 0
        self.restart_hub()

    def restart_hub(self):
        def timer():
            return self.seconds

        dropped, self._asked = Dropped({}, timer), []
        self._writer, self._inbox = Writer(self.store, None, dropped), Inbox([], 99, dropped, timer)
        self.recovery = Recovery(
            self.store, lambda *sent: self._asked.append(sent), lambda: NOW, timer
        )

    def deliver(self, node, messages):
        for name, payload in messages:
            content = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
            self._inbox.receive(f"tyndall/{node}/{name}", content, retained=False)
        batch, self._inbox.batch = self._inbox.batch, Batch()
        self._writer.write(batch, NOW)
        self.recovery.note_batch(batch, self._writer.reporting)

    def has(self, node, verified, unverified=(), delivered=()):
        self.records[node] = verified, unverified
        live = [("hourly", hourly(time_s)) for time_s in delivered]
        self.deliver(node, [*live, ("health", health(record=record(verified, unverified)))])

    def run(self, seconds, max_hours=800):
        for _ in range(seconds):
            self.seconds += 1
            self.recovery.advance(max_hours)
            asked, self._asked = self._asked, []
            self.most_at_once = max(self.most_at_once, len(asked))
            for topic, payload in asked:
                node = topic.split("/")[1]
                self.requests.append(json.loads(payload))
                answer = resent(self.requests[-1], *self.records[node])
                self.resent_hours += len(answer) - 1
                self.deliver(node, self.mangle(answer))

    def held(self, node, table=readings.table):
        with self.store.read() as db:
            return sorted(readings.received_times(db, nodes.find(db, node).key, 0, 2**40, table))


def test_a_hub_that_starts_a_year_late_gets_it_all_newest_first(store):
    network, year = Network(store), times(range(3000), range(3500, 8760))
    network.has("roof", year)
    network.run(2)
    assert network.held("roof")[-1] == year[-1] and network.recovery.nodes_with_gaps == 1
    network.run(40)
    assert network.held("roof") == year and network.resent_hours == len(year)
    assert network.recovery.nodes_with_gaps == 0


def test_hours_when_the_node_was_off_are_not_asked_for(store):
    network, record_ = Network(store), times(range(5), range(900, 905))
    network.has("roof", record_, delivered=record_)
    network.run(5)
    network.restart_hub()
    network.has("roof", record_ + times([2000]), delivered=times([2000]))
    network.run(5)
    assert network.requests == []
    network.has("roof", record_ + times([2000, 2001, 2002]), delivered=times([2002]))
    network.run(30)
    assert len(network.requests) == 1 and len(network.held("roof")) == 13


def test_a_node_that_lost_old_hours_cannot_hide_a_new_gap(sqlite_store):
    network = Network(sqlite_store)
    network.has("roof", times(range(50)), delivered=times(range(50)))
    network.run(5)
    network.has("roof", times(range(20), range(40, 60)), delivered=times([59]))
    network.run(5)
    assert network.held("roof") == times(range(60))


def test_hours_that_are_lost_again_are_asked_for_again(sqlite_store):
    losses = [lambda all_: all_[1:], lambda all_: [], lambda all_: all_[:-5]]
    network = Network(sqlite_store, lambda sent: losses.pop()(sent) if losses else sent)
    network.has("roof", times(range(30)))
    network.run(120)
    assert network.held("roof") == times(range(30)) and not losses


def test_a_node_that_is_offline_busy_or_mute_is_not_pestered(sqlite_store):
    network = Network(sqlite_store, lambda sent: [("resent", sent[-1][1] | {"status": "busy"})])
    network.has("roof", times(range(30)))
    network.deliver("roof", [("status", b"offline")])
    network.run(100)
    assert network.requests == []
    network.deliver("roof", [("status", b"online")])
    network.run(600)
    network.mangle = lambda sent: []
    network.run(3000)
    assert 5 < len(network.requests) < 12


def test_no_more_is_asked_for_at_once_than_a_broker_queues(sqlite_store):
    network = Network(sqlite_store)
    for node in "abcdef":
        network.has(node, times(range(450)))
    network.run(20)
    assert network.most_at_once == 2
    assert all(network.held(node) == times(range(450)) for node in "abcdef")


def test_unverified_hours_are_recovered_and_kept_apart(store):
    losses = [lambda all_: all_[1:]]
    network = Network(store, lambda sent: losses.pop()(sent) if losses else sent)
    unverified = times([-900, 7, 7, 5000])
    network.has("roof", times(range(5), range(10, 15)), unverified)
    network.has("never-set", [], times(range(3)))
    network.run(20)
    assert network.held("roof", readings.unverified) == times([-900, 7, 5000])
    assert network.held("never-set", readings.unverified) == times(range(3))
    assert len(network.held("roof")) == 10 and network.held("never-set") == []
    asked = len(network.requests)
    network.has("roof", times(range(5), range(10, 16)), unverified, delivered=times([15]))
    network.run(20)
    assert len(network.requests) == asked


def test_imported_hours_do_not_hide_a_gap(sqlite_store):
    key = fill(sqlite_store, "roof", [1.0] * 9, origin=readings.Origin.FILE)
    network = Network(sqlite_store)
    network.has("roof", times(range(4, 9)))
    network.run(5)
    with sqlite_store.read() as db:
        assert readings.between(db, [key], 0, 2**40).pm25.tolist() == [1] * 4 + [10] * 5
        assert nodes.find(db, "roof").kind == "node"


@settings(max_examples=8)
@given(st.lists(st.lists(st.tuples(st.integers(1, 300), st.booleans()), max_size=6), max_size=4))
def test_whatever_was_missed_the_store_ends_with_the_record(tmp_path_factory, spells):
    with Store(tmp_path_factory.mktemp("store") / "hub.sqlite") as store:
        network, whole, hour = Network(store), [], 0
        for spell in [*spells, []]:
            heard = []
            for step, arrives in spell:
                whole += times([hour := hour + step])
                heard += whole[-1:] if arrives else []
            network.has("roof", whole[:], delivered=heard)
            network.run(2)
        network.run(30)
        assert network.held("roof") == whole
