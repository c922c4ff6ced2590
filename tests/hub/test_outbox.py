"""The stored outbox, against local servers."""

# ruff: noqa: F811 (the fixture is imported)

import base64
import threading
from concurrent.futures import Future

import pytest
from apprise.plugins.custom_json import NotifyJSON

from tests.hub.webhook import serving, webhook  # noqa: F401
from tyndall_hub import delivery
from tyndall_hub.delivery import Notifier
from tyndall_hub.store import outbox
from tyndall_shared.errors import TyndallError

NOW, DAY = 1_709_251_200, 86400


def post(store, server, title, body="Text.", now_s=NOW, **more):
    with store.write() as db:
        outbox.notify(db, server.file, title, body, now_s, **more)


def deliver(store, now_s=NOW, notifier=None):
    """With no `notifier`, as a hub that has just been started."""
    notifier = notifier or Notifier()
    try:
        notifier.deliver(store, now_s)
    finally:
        notifier.join()


def titles(server):
    return [each["title"] for each in server.messages]


def waiting(store):
    with store.read() as db:
        return outbox.waiting(db)


def test_each_service_gets_a_message_once_through_outages_and_restarts(store, webhook):
    with serving() as second:
        webhook.file.write_text(f"{webhook.url}\n{second.url}\n{second.url}\n")
        second.takes = lambda _: False
        post(store, webhook, "One", attachments={"report.html": b"<p>\0\xff"})
        post(store, webhook, "Two")
        deliver(store)
        deliver(store)
        assert (titles(webhook), titles(second)) == (["One", "Two"], [])
        assert waiting(store) == (2, NOW)
        second.takes = lambda _: True
        deliver(store, NOW + 3600)
        deliver(store, NOW + 3600)
    assert titles(webhook) == ["One", "Two"]
    assert titles(second) == ["[2024-03-01 00:00] One", "[2024-03-01 00:00] Two"]
    [file] = second.messages[0]["attachments"]
    assert (file["filename"], base64.b64decode(file["base64"])) == ("report.html", b"<p>\0\xff")
    assert waiting(store) == (0, None)
    with store.read() as db:
        assert not outbox.delivered(db) and not outbox.attachments_of(db, 1)


def test_a_refused_message_holds_up_no_other_and_is_given_up_in_the_end(sqlite_store, webhook):
    tried, notifier = [], Notifier()
    webhook.takes = lambda message: tried.append(message) or "Refused" not in message["title"]
    post(sqlite_store, webhook, "Refused")
    for second in range(0, 120, 5):
        deliver(sqlite_store, NOW + second, notifier)
    assert len(tried) == 4  # After 0, 15, 45 and 105 s.
    post(sqlite_store, webhook, "Urgent")
    deliver(sqlite_store, NOW + 120, notifier)
    assert titles(webhook) == ["Urgent"]
    deliver(sqlite_store, NOW + 7 * DAY, notifier)
    assert waiting(sqlite_store) == (0, None)


def test_a_service_that_hangs_and_a_wrong_line_hold_up_no_other(sqlite_store, webhook):
    release, arrived, notifier = threading.Event(), threading.Event(), Notifier()
    with serving() as hung:
        hung.takes, webhook.takes = lambda _: release.wait(60), lambda _: arrived.set() or True
        webhook.file.write_text(f"{hung.url}?rto=60\nunknown://hunter2\n{webhook.url}\n")
        post(sqlite_store, webhook, "One")
        for _ in range(2):
            with pytest.raises(TyndallError, match="line 2 of") as caught:
                notifier.deliver(sqlite_store, NOW)
            assert arrived.wait(60) and not hung.messages
        release.set()
        notifier.join()
    assert titles(hung) == titles(webhook) == ["One"] and "hunter2" not in str(caught.value)


def test_an_all_clear_never_follows_a_later_warning(sqlite_store, webhook):
    webhook.takes = lambda message: message["title"] == "Bad again"
    post(sqlite_store, webhook, "Clear", void_if_overtaken=True)
    post(sqlite_store, webhook, "Bad again")
    deliver(sqlite_store)
    webhook.takes = lambda _: True
    deliver(sqlite_store)
    assert titles(webhook) == ["Bad again"] and waiting(sqlite_store) == (0, None)


@pytest.mark.parametrize(("limit", "whole"), [(2000, True), (160, False)])
def test_a_long_text_is_split_or_shortened(sqlite_store, webhook, monkeypatch, limit, whole):
    monkeypatch.setattr(NotifyJSON, "body_maxlen", limit)
    lines = [f"Sensor {number} @everyone: {'word ' * 15}end." for number in range(50)]
    post(sqlite_store, webhook, "Many", "\n".join(lines))
    deliver(sqlite_store)
    parts = [each["message"] for each in webhook.messages]
    assert 1 < len(parts) <= 6 and max(map(len, parts)) <= limit
    text = "\n".join(parts)
    assert "@everyone" not in text and text.startswith("Sensor 0 ")
    assert (text.replace("\u200b", "").splitlines() == lines, text.endswith("…")) == (
        whole,
        not whole,
    )


def test_a_report_that_is_too_large_arrives_without_its_file(sqlite_store, webhook):
    webhook.takes, notifier = lambda message: not message["attachments"], Notifier()
    post(sqlite_store, webhook, "Report", attachments={"report.html": b"large"})
    for second in (0, 15, 45, 105):
        assert not webhook.messages
        deliver(sqlite_store, NOW + second, notifier)
    assert [each["message"] for each in webhook.messages] == [f"{delivery.NOT_ATTACHED}\n\nText."]


def test_the_broker_gets_what_it_missed_and_no_old_payload_replaces_a_new_one(store):
    taken, refused = [], set()

    def publish(topic, payload, retain):
        answer = Future()
        if payload in refused:
            answer.set_exception(TyndallError("not connected"))
        else:
            answer.set_result(taken.append((topic, payload, retain)))
        return answer

    def attempt(now_s, *failing):
        refused.clear()
        refused.update(failing)
        with pytest.raises(TyndallError, match="kept for the broker: not connected"):
            delivery.publish_waiting(store, now_s, publish)

    with store.write() as db:
        outbox.publish(db, [("a", b"1"), ("b", b"2"), ("a", b"3"), ("b", b"4")], NOW)
    attempt(NOW, b"1", b"2", b"3", b"4")
    attempt(NOW, b"1", b"2", b"4")
    attempt(NOW + 30 * DAY, b"2", b"4")
    refused.clear()
    for _ in range(2):
        delivery.publish_waiting(store, NOW + 30 * DAY, publish)
    assert taken == [("a", b"3", True), ("b", b"4", True)]
