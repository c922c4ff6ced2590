"""What the hub and the roll-out need of the link. The node's tests cover the rest."""

from contextlib import closing

from tests.broker import broker, until  # noqa: F401
from tyndall_shared.broker import MqttSettings
from tyndall_shared.link import (
    Answered,
    Connected,
    Link,
    Message,
    Received,
    Subscription,
    Unsubscription,
)


def collect(link, kind, count=1):
    events = []
    until(
        lambda: sum(isinstance(each, kind) for each in events) >= count,
        lambda: events.extend(link.poll(0.05, max_messages=100)),
    )
    return [each for each in events if isinstance(each, kind)]


def publish(server, count, retain=False):
    with closing(Link(MqttSettings(server.url), "sender")) as sender:
        collect(sender, Connected)
        for number in range(count):
            sender.send(Message(f"air/{number}", b"%d" % number, retain=retain))
        assert not any(each.refusal for each in collect(sender, Answered, count))
        assert not sender.busy


def test_a_kept_session_brings_back_what_was_not_acknowledged(broker):  # noqa: F811
    with closing(Link(MqttSettings(broker.url), "hub", session_s=60, max_retry_s=1)) as link:
        collect(link, Connected)
        link.send(Subscription("air/+", qos=1))
        collect(link, Answered)
        publish(broker, 10)
        first = collect(link, Received, 10)
        link.acknowledge(first[:6])
        link.send(Unsubscription("nothing"))
        collect(link, Answered)
        link.close()
        again = collect(link, Received, 4)
        assert [each.payload for each in again] == [b"6", b"7", b"8", b"9"]


def test_the_answer_to_an_unsubscription_follows_the_retained_messages(broker):  # noqa: F811
    publish(broker, 300, retain=True)
    with closing(Link(MqttSettings(broker.url), "operator")) as link:
        collect(link, Connected)
        link.send(Subscription("air/+"))
        link.send(Unsubscription("nothing"))
        events = []
        until(lambda: not link.busy, lambda: events.extend(link.poll(0.05)))
    assert sum(isinstance(each, Received) and each.retained for each in events) == 300
