import itertools
import json

from tests.hub.fleet import HOUR, MARCH, hourly
from tyndall_hub.sources import limits
from tyndall_hub.sources.limits import LOG_EVERY_S, Dropped
from tyndall_hub.sources.tyndall.inbox import Inbox


def test_dropped_messages_are_all_counted_and_named_now_and_then(caplog):
    seconds = itertools.count()  # As a real clock, it never gives one time twice.
    dropped = Dropped({}, lambda: next(seconds))
    for _ in range(LOG_EVERY_S + 10):
        dropped.add("malformed", "tyndall/roof/hourly")
    assert dropped.counts == {"malformed": LOG_EVERY_S + 10}
    assert dropped.last == "tyndall/roof/hourly: malformed"
    assert len(caplog.records) == 2


def test_hours_that_cannot_wait_for_the_store_are_not_blamed_on_the_node(monkeypatch):
    monkeypatch.setattr(limits, "MAX_WAITING_HOURS", 2)
    dropped = Dropped({}, lambda: 0)
    inbox = Inbox(["roof"], 9, dropped, lambda: 0)
    for hour in range(3):
        payload = json.dumps(hourly(MARCH + hour * HOUR)).encode()
        inbox.receive("tyndall/roof/hourly", payload, retained=False)
    assert (len(inbox.batch.hours), dropped.counts) == (2, {"store_down": 1})
