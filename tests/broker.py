"""A real Mosquitto with its stock limits on a free loopback port, and a subscriber.

A test module gets the fixture with `from tests.broker import broker  # noqa: F401`, or through
a conftest.py that does.
"""

import getpass
import json
import os
import random
import shutil
import signal
import socket
import subprocess
import threading
import time
from contextlib import suppress

import pytest
from paho.mqtt import client as mqtt

PATIENCE_S = 60


def find_mosquitto():
    return shutil.which("mosquitto", path=f"{os.environ.get('PATH', '')}:/usr/sbin:/usr/local/sbin")


def free_port():
    """One below those that the kernel gives to clients.

    A client that keeps trying a stopped broker could otherwise be given the broker's own port,
    connect to itself, and keep the broker from starting again.
    """
    for port in random.SystemRandom().sample(range(20_000, 32_768), 100):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("no port is free")


def until(condition, meanwhile=lambda: time.sleep(0.02), timeout_s=PATIENCE_S):
    """Wait for `condition()` to be true, and return it."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        meanwhile()
    return result


def _not_json(name):
    raise ValueError(f"{name} is not JSON")


class Subscriber:
    """Subscribed by the time it is built, and again whenever the broker comes back."""

    def __init__(self, port, topic="#", prepare=lambda client: None):
        self.messages = []
        subscribed = threading.Event()
        self.client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        self.client.on_connect = lambda client, *_: client.subscribe(topic, qos=1)
        self.client.on_subscribe = lambda *_: subscribed.set()
        self.client.on_message = lambda _client, _data, message: self.messages.append(message)
        prepare(self.client)
        self.client.connect("127.0.0.1", port)
        self.client.loop_start()
        assert subscribed.wait(PATIENCE_S)

    def texts(self, ending):
        """The payloads so far on topics that end in `/ending`."""
        heard = list(self.messages)
        return [each.payload.decode() for each in heard if each.topic.endswith(f"/{ending}")]

    def payloads(self, ending):
        """The same, parsed as strict JSON."""
        return [json.loads(text, parse_constant=_not_json) for text in self.texts(ending)]

    def wait_for(self, ending, count=1):
        """The parsed payloads, once there are at least `count`."""
        until(lambda: len(self.texts(ending)) >= count)
        return self.payloads(ending)

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()


class Broker:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self._process = None
        self._subscribers = []

    def start(self, *settings):
        """Start, or start afresh, with these lines of mosquitto.conf."""
        own = "set_tcp_nodelay true", f"listener {self.port} 127.0.0.1"
        return self._start(*own, *(settings or ["allow_anonymous true"]))

    def start_from(self, folder):
        """The same with a folder of settings that name this port, included as Debian does."""
        stock = "persistence true", f"persistence_location {self.folder}/"
        return self._start(*stock, f"include_dir {folder}")

    def _start(self, *settings):
        self.stop()
        # As root it would turn into a user who can read nothing.
        lines = [f"user {getpass.getuser()}", *settings]
        configuration = self.folder / "mosquitto.conf"
        configuration.write_text("\n".join(lines) + "\n")
        self._process = subprocess.Popen(
            [find_mosquitto(), "-c", configuration],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        until(self._listening)
        return self

    def subscribe(self, topic="#", prepare=lambda client: None):
        self._subscribers.append(Subscriber(self.port, topic, prepare))
        return self._subscribers[-1]

    def freeze(self, frozen=True):
        self._process.send_signal(signal.SIGSTOP if frozen else signal.SIGCONT)

    def reload(self):
        self._process.send_signal(signal.SIGHUP)

    def stop(self):
        """Kill the broker, and its subscribers with it."""
        if self._process:
            self.freeze(False)
        while self._subscribers:
            self._subscribers.pop().close()
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None

    def _listening(self):
        assert self._process.poll() is None, "Mosquitto did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@pytest.fixture
def broker(tmp_path_factory):
    """A running Mosquitto that lets anyone in."""
    if not find_mosquitto():
        advice = "needs Mosquitto: `sudo apt install mosquitto` or `brew install mosquitto`"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(advice)
    running = Broker(tmp_path_factory.mktemp("broker"))
    try:
        yield running.start()
    finally:
        running.stop()
