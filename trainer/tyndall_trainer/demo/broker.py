"""An MQTT broker inside this process, on loopback, with a subscriber attached."""

import asyncio
import json
import logging
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from amqtt.broker import Broker
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from tyndall_shared.errors import TyndallError

HOST = "127.0.0.1"
PATIENCE_S = 150

Payload = dict[str, Any]


class Subscriber:
    """Keeps everything that is published under `tyndall/`."""

    def __init__(self, port: int) -> None:
        self.url = f"mqtt://{HOST}:{port}"
        self._heard: list[tuple[str, bytes | bytearray]] = []
        subscribed = threading.Event()
        self._client = Client(CallbackAPIVersion.VERSION2)
        self._client.on_connect = lambda client, *_: client.subscribe("tyndall/#", qos=1)
        self._client.on_subscribe = lambda *_: subscribed.set()
        self._client.on_message = lambda _, __, each: self._heard.append((each.topic, each.payload))
        self._client.connect(HOST, port)
        self._client.loop_start()
        subscribed.wait(PATIENCE_S)

    def payloads(self, topic: str) -> list[Payload]:
        return [json.loads(body) for name, body in list(self._heard) if name == topic]

    def wait_for(self, topic: str, wanted: Callable[[Payload], object]) -> Payload:
        """The latest wanted payload, once there is one."""
        deadline = time.monotonic() + PATIENCE_S
        while not (found := list(filter(wanted, self.payloads(topic)))):
            if time.monotonic() > deadline:
                raise TyndallError(f"the demo's node published nothing suitable on {topic}")
            time.sleep(0.2)
        return found[-1]

    def close(self) -> None:
        self._client.disconnect()
        self._client.loop_stop()


@contextmanager
def embedded_broker() -> Iterator[Subscriber]:
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    # It logs the node's first try, in MQTT 5, as an error.
    for name in ("amqtt", "transitions"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    config = {
        "listeners": {"default": {"type": "tcp", "bind": f"{HOST}:{port}"}},
        "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
    }
    started, stop = threading.Event(), threading.Event()

    async def serve() -> None:
        broker = Broker(config)
        await broker.start()
        started.set()
        await asyncio.to_thread(stop.wait)
        await broker.shutdown()

    thread = threading.Thread(target=lambda: asyncio.run(serve()), daemon=True)
    thread.start()
    try:
        if not started.wait(30):
            raise TyndallError(f"the demo's broker could not listen on {HOST}:{port}")
        subscriber = Subscriber(port)
        try:
            yield subscriber
        finally:
            subscriber.close()
    finally:
        stop.set()
        thread.join(5)
