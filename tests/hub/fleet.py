"""Stand-ins for nodes: their payloads, and one that keeps a record and answers `resend`."""

import json
import threading
from datetime import datetime

from paho.mqtt import client as mqtt

from tests.broker import PATIENCE_S
from tyndall_shared.channels import CHANNELS
from tyndall_shared.hours import stamp

HOUR = 3600
MARCH = 1_709_251_200  # 2024-03-01T00:00:00Z


def reading(time_s, pm25, flags):
    """The keys that `state` and `hourly` have had since version 0.1.0."""
    return {
        "format_version": 1,
        "time": stamp(time_s),
        "pm25": pm25,
        "pm25_low": 0.5 * pm25,
        "pm25_high": 1.5 * pm25,
        "pm25_raw": 2 * pm25,
        "temperature": 12.5,
        "humidity": 60.0,
        "aqi": 50,
        "aqi_category": "good",
        "eu_index": "fair",
        "flags": list(flags),
        "model": "0123456789ab",
    }


def old_hourly(time_s, pm25=10.0, flags=()):
    return reading(time_s, pm25, flags) | {"raw": dict.fromkeys(CHANNELS, 3.25)}


def hourly(time_s, pm25=10.0, flags=(), replaces=()):
    return old_hourly(time_s, pm25, flags) | {
        "replaces": [stamp(each) for each in replaces],
        "sensor": "Sensirion SPS30",
        "serial_number": "A1B2C3D4E5F60718",
    }


def state(time_s, pm25=10.0, flags=()):
    return reading(time_s, pm25, flags) | {"last_minute": dict.fromkeys(CHANNELS, 3.25)}


def health(**more):
    """As version 0.1.0 sends it, with `more` keys."""
    sensor = {"status": "ok", "bad_reads": 0, "serial_number": "OLD1", "firmware": "2.2"}
    model = {"status": "none", "id": None, "name": None}
    return {
        "format_version": 1,
        "time": stamp(MARCH),
        "version": "0.1.0",
        "simulated": False,
        "problems": {},
        "sps30": sensor,
        "sht85": sensor,
        "clock": "verified",
        "store": {"status": "ok", "set_aside": None},
        "queued_hours": 0,
        "model": model,
        "forecaster": model,
        **more,
    }


def record(verified, unverified=()):
    """`health.record` for hours at those times."""
    ends = [stamp(end(verified)) if verified else None for end in (min, max)]
    return {
        **dict(zip(("first", "last"), ends, strict=True)),
        "hours": len(verified),
        "unverified_hours": len(unverified),
    }


def resent(request, verified, unverified=()):
    """The messages with which a node answers a request, as (topic's last level, payload)."""
    start_s, end_s = (
        datetime.fromisoformat(request[key]).timestamp() if request.get(key) else default
        for key, default in (("from", 0), ("to", 2**40))
    )
    sure, unsure = ([t for t in times if start_s <= t < end_s] for times in (verified, unverified))
    counts = {"hours": len(sure), "unverified_hours": len(unsure)}
    return [
        *(("hourly", hourly(time_s)) for time_s in sure),
        *(("hourly", hourly(time_s, flags=["clock_unverified"])) for time_s in unsure),
        ("resent", request | counts | {"status": "done"}),
    ]


class Fleet:
    """Any number of nodes on one connection. `records` has each one's times by its id."""

    def __init__(self, port):
        self.records, self.requests = {}, []
        subscribed = threading.Event()
        self.client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, protocol=mqtt.MQTTv5)
        self.client.on_connect = lambda client, *_: client.subscribe("tyndall/+/resend", qos=1)
        self.client.on_subscribe = lambda *_: subscribed.set()
        self.client.on_message = self._answer
        self.client.reconnect_delay_set(0.1, 0.5)
        self.client.connect("127.0.0.1", port)
        self.client.loop_start()
        assert subscribed.wait(PATIENCE_S)

    def send(self, node, name, payload, retain=False, qos=1):
        content = json.dumps(payload) if isinstance(payload, dict) else payload
        return self.client.publish(f"tyndall/{node}/{name}", content, qos, retain)

    def announce(self, node):
        return self.send(node, "health", health(record=record(self.records[node])), True, qos=0)

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()

    def _answer(self, _client, _data, message):
        node, request = message.topic.split("/")[1], json.loads(message.payload)
        if node not in self.records:  # As with the hub's probe.
            return
        self.requests.append((node, request))
        for name, payload in resent(request, list(self.records[node])):
            self.send(node, name, payload)
