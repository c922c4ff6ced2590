"""One attempt to reach the broker. It runs in a thread, as DNS, TCP and TLS can all block."""

import socket
import threading
import time
from typing import Any

from paho.mqtt.client import Client, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode

from tyndall_device.config import MqttSettings
from tyndall_device.mqtt.login import secure
from tyndall_shared.errors import TyndallError

ANSWER_S = 5.0
UNSUPPORTED_VERSION = 0x84


class RefusedError(TyndallError):
    """The broker is there, and says no."""


def connect(settings: MqttSettings, client_id: str, will_topic: str | None = None) -> Client:
    """A connected client, or a TyndallError that says what to do."""
    address = settings.address
    # A broker that knows only 3.1.1 may refuse 5, ignore it or hang up. One that is restarting
    # hangs up too, and 3.1.1 hides refusals, so after a quick failure 5 gets a second chance.
    began = time.monotonic()
    for attempt, version in enumerate((MQTTv5, MQTTv5, MQTTv311)):
        if attempt == 1 and time.monotonic() - began >= ANSWER_S:
            continue
        client = Client(
            CallbackAPIVersion.VERSION2, client_id, protocol=version, reconnect_on_failure=False
        )
        secure(client, settings)
        if will_topic:
            client.will_set(will_topic, "offline", qos=1, retain=True)
        try:
            answer = _greet(client, settings)
        except (OSError, ValueError) as error:
            raise _explained(error, settings) from error
        if answer is not None and not answer.is_failure:
            return client
        hang_up(client)
        if answer is not None and answer.value != UNSUPPORTED_VERSION:
            raise RefusedError(
                f"{address} refuses the login ({answer}); check username and password"
            )
    hint = "it may want a client certificate" if address.tls else "it may want mqtts://"
    raise TyndallError(f"{address} does not answer as an MQTT broker; {hint}")


def hang_up(client: Client) -> None:
    """Close without a goodbye, so that the broker publishes the will."""
    if connection := client.socket():
        connection.close()


def _greet(client: Client, settings: MqttSettings) -> ReasonCode | None:
    answers: list[ReasonCode] = []
    client.on_connect = lambda _client, _data, _flags, reason, _more: answers.append(reason)
    client.connect(settings.address.host, settings.address.port, settings.keepalive_s)
    connection: Any = client.socket()
    if connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    deadline = time.monotonic() + ANSWER_S
    while not answers and time.monotonic() < deadline:
        if client.loop(0.1) != MQTTErrorCode.MQTT_ERR_SUCCESS:
            break
    return answers[0] if answers else None


def _explained(error: Exception, settings: MqttSettings) -> TyndallError:
    address = settings.address
    if reason := getattr(error, "verify_message", None):
        remedy = "check mqtt.ca_file, the host name and this machine's clock"
        return RefusedError(f"the certificate of {address} is not trusted ({reason}); {remedy}")
    if isinstance(error, socket.gaierror):
        return TyndallError(f"cannot find the host {address.host}; check the name and the network")
    reason = getattr(error, "strerror", None) or error
    return TyndallError(f"cannot reach {address} ({reason}); is the broker running there?")


class Dial(threading.Thread):
    """When the thread has ended, it holds either a `client` or an `error`."""

    def __init__(self, settings: MqttSettings, client_id: str, will_topic: str) -> None:
        super().__init__(name="dial", daemon=True)
        self.client: Client | None = None
        self.error: Exception | None = None
        self._call = (settings, client_id, will_topic)
        self.start()

    def run(self) -> None:
        try:
            self.client = connect(*self._call)
        except Exception as error:  # noqa: BLE001 (whatever it is, the link reports it and retries)
            self.error = error
