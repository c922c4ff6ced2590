"""Putting made-up nodes and readings into a store."""

from tests.hub.fleet import HOUR, MARCH
from tyndall_hub import corrections, publishing
from tyndall_hub.store import nodes, readings, sites
from tyndall_hub.store.readings import Origin, Reading


def add_node(store, node, place=None, source=nodes.IMPORT, **described):
    """Returns its key. `described` are columns such as `role` and `make`."""
    with store.write() as db:
        key = nodes.register(db, [node], source)[node]
        corrections.describe_nodes(db, {key: described})
    if place:
        add_site(store, node, place)
    return key


def add_site(store, site, place=None, **described):
    """Returns its key. `described` are columns such as `name`, `indoor` and `privacy`."""
    if place:
        described |= {"latitude": place[0], "longitude": place[1]}
    with store.write() as db:
        key = sites.register(db, [site])[site]
        corrections.describe_sites(db, {key: described})
    publishing.update(store)
    return key


def fill(store, node, values, start=MARCH, column="pm25", origin=Origin.SOURCE, **alike):
    """Publish an hour for each value. `alike` are the same in all. Returns the node's key."""
    key = add_node(store, node)
    rows = [
        Reading(key, start + number * HOUR, **{column: value}, **alike)
        for number, value in enumerate(values)
    ]
    with store.write() as db:
        readings.add(db, rows, origin)
    publishing.update(store)
    return key


def move(store, node, site, since_s):
    with store.write() as db:
        corrections.move(db, nodes.require(db, node), sites.require(db, site), since_s, since_s)
    publishing.update(store)


def take_out(store, node, action, now_s, since_s=None, reason=""):
    """`action` is `Action.PAUSE` or `Action.RETIRE`."""
    with store.write() as db:
        subject = nodes.require(db, node)
        corrections.take_out_of_service(db, subject, action, since_s or now_s, now_s, reason)
    publishing.update(store)


def resume(store, node, now_s, accept=False):
    with store.write() as db:
        corrections.resume(db, nodes.require(db, node), now_s, accept)
    publishing.update(store)
