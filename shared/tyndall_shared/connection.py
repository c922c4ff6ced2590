"""Connecting to the broker: login, TLS, the protocol version and the broker's limits.

`connect` blocks on DNS, TCP, TLS and the broker's answer. It makes a new client each time, which
never reconnects by itself.
"""

import socket
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from paho.mqtt.client import Client, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from tyndall_shared.broker import Address, MqttSettings
from tyndall_shared.errors import TyndallError
from tyndall_shared.settings import read_secret
from tyndall_shared.topics import OFFLINE

PASSWORD_CREDENTIAL = "mqtt-password"

CONNACK_TIMEOUT_S = 15.0
# Some brokers that know only 3.1.1 never answer MQTT 5, so a first try waits less.
FIRST_TRY_TIMEOUT_S = 3.0
# The protocol's own limit.
MAX_PACKET_BYTES = 2**28 + 4

UNSUPPORTED_VERSION, RETAIN_NOT_SUPPORTED, QOS_NOT_SUPPORTED = 0x84, 0x9A, 0x9B
_REMEDIES = {
    UNSUPPORTED_VERSION: 'if it has no MQTT 5, set mqtt.protocol = "3.1.1"',
    0x85: "it does not allow this client id, or so long a keep-alive; try a lower mqtt.keepalive_s",
    0x86: "check username and password",
    0x87: "check username and password, and the broker's ACL",
    0x8A: "ask whoever runs it",
    0x8C: "it wants another kind of login",
}
# Server unavailable, server busy, quota exceeded and connection rate exceeded.
_TEMPORARY = (0x88, 0x89, 0x97, 0x9F)


class LoginRefusedError(TyndallError):
    """The broker is there, and trying again will not change its answer."""


class Limits(NamedTuple):
    """What an MQTT 5 broker says that it accepts. One that speaks 3.1.1 says nothing."""

    packet_bytes: int = MAX_PACKET_BYTES
    qos: int = 2
    retain: bool = True
    # Messages that it lets a client have unacknowledged.
    in_flight: int = 65_535


class Connection(NamedTuple):
    client: Client
    limits: Limits
    # Whether the broker had kept a session for this client id.
    session_present: bool


def connect(
    settings: MqttSettings,
    client_id: str,
    *,
    will_topic: str | None = None,
    session_s: int = 0,
    receive_maximum: int = 0,
    maximum_packet_bytes: int = 0,
    prepare: Callable[[Client], None] | None = None,
    speaks_5: bool = False,
) -> Connection:
    """A connected client, or a TyndallError that says what to do.

    With `session_s` the broker keeps subscriptions and messages so long after a disconnection.
    `receive_maximum` is how many an MQTT 5 broker may send before the first is acknowledged,
    and it drops those over `maximum_packet_bytes`.
    `prepare` sets callbacks on each new client, as kept messages follow the CONNACK at once.
    `speaks_5` says that this broker has spoken MQTT 5 before, which rules out 3.1.1.
    """
    attempt = _Attempt(
        settings, client_id, will_topic, session_s, receive_maximum, maximum_packet_bytes, prepare
    )
    if settings.protocol == "3.1.1":
        reply = attempt.run(MQTTv311)
    elif settings.protocol != "auto" or speaks_5:
        reply = attempt.run(MQTTv5)
    else:
        reply = _negotiate(attempt)
    # These two refusals are about the will, so a plainer will gets in.
    for _ in range(2):
        if reply.code == RETAIN_NOT_SUPPORTED:
            attempt = replace(attempt, will_retain=False)
        elif reply.code == QOS_NOT_SUPPORTED:
            attempt = replace(attempt, will_qos=0)
        else:
            break
        reply = attempt.run(MQTTv5)
    if reply.connection:
        return reply.connection
    raise _failure(reply, settings.address)


def abort(client: Client) -> None:
    """Close without a DISCONNECT, so that the broker publishes the will."""
    if stream := client.socket():
        stream.close()


class _Reply(NamedTuple):
    """The broker's answer to a CONNECT. `reason` is None if it hung up or `timed_out`."""

    reason: ReasonCode | None
    connection: Connection | None = None
    timed_out: bool = False

    @property
    def code(self) -> int | None:
        return None if self.reason is None else int(self.reason.value)


@dataclass(frozen=True)
class _Attempt:
    settings: MqttSettings
    client_id: str
    will_topic: str | None = None
    session_s: int = 0
    receive_maximum: int = 0
    maximum_packet_bytes: int = 0
    prepare: Callable[[Client], None] | None = None
    will_retain: bool = True
    will_qos: int = 1

    def run(self, version: MQTTProtocolVersion, timeout_s: float = CONNACK_TIMEOUT_S) -> _Reply:
        client = self._new_client(version)
        try:
            reply = self._await_connack(client, timeout_s)
        except (OSError, ValueError) as error:
            abort(client)
            raise _unreachable(error, self.settings.address) from error
        if not reply.connection:
            abort(client)
        return reply

    def _new_client(self, version: MQTTProtocolVersion) -> Client:
        client = Client(
            CallbackAPIVersion.VERSION2,
            self.client_id,
            clean_session=None if version == MQTTv5 else not self.session_s,
            protocol=version,
            reconnect_on_failure=False,
        )
        _set_login(client, self.settings)
        if self.will_topic:
            client.will_set(self.will_topic, OFFLINE, self.will_qos, self.will_retain)
        if self.prepare:
            self.prepare(client)
        return client

    def _version_5_options(self) -> dict[str, Any]:
        properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        if self.session_s:
            properties.SessionExpiryInterval = self.session_s
        if self.receive_maximum:
            properties.ReceiveMaximum = self.receive_maximum
        if self.maximum_packet_bytes:
            properties.MaximumPacketSize = self.maximum_packet_bytes
        return {"clean_start": not self.session_s, "properties": properties}

    def _await_connack(self, client: Client, timeout_s: float) -> _Reply:
        connacks: list[tuple[Any, ReasonCode, Any]] = []
        client.on_connect = lambda _client, _data, flags, reason, properties: connacks.append(
            (flags, reason, properties)
        )
        address = self.settings.address
        options = self._version_5_options() if client.protocol == MQTTv5 else {}
        client.connect(address.host, address.port, self.settings.keepalive_s, **options)
        stream: Any = client.socket()
        if stream:
            stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        deadline = time.monotonic() + timeout_s
        while not connacks and time.monotonic() < deadline:
            if client.loop(0.1) != MQTTErrorCode.MQTT_ERR_SUCCESS:
                break
        if not connacks:
            return _Reply(None, timed_out=time.monotonic() >= deadline)
        flags, reason, properties = connacks[0]
        if reason.is_failure:
            return _Reply(reason)
        limits = Limits(
            getattr(properties, "MaximumPacketSize", MAX_PACKET_BYTES),
            getattr(properties, "MaximumQoS", 2),
            bool(getattr(properties, "RetainAvailable", True)),
            getattr(properties, "ReceiveMaximum", Limits().in_flight),
        )
        return _Reply(reason, Connection(client, limits, flags.session_present))


def _negotiate(attempt: _Attempt) -> _Reply:
    """Try MQTT 5, and take 3.1.1 only on evidence, as it hides what an ACL refuses.

    Silence alone is no evidence: a broker that is stalled or restarting is silent too. It must
    answer 3.1.1, then ignore 5 once more, and then answer 3.1.1 again.
    """
    reply = attempt.run(MQTTv5, FIRST_TRY_TIMEOUT_S)
    if reply.reason is None:
        began = time.monotonic()
        probe = _Attempt(attempt.settings, f"{attempt.client_id}-probe").run(MQTTv311)
        if probe.reason is None:
            return probe
        if probe.connection:
            with suppress(OSError):
                probe.connection.client.disconnect()
            abort(probe.connection.client)
        reply = attempt.run(MQTTv5, FIRST_TRY_TIMEOUT_S + 2 * (time.monotonic() - began))
    return attempt.run(MQTTv311) if reply.code in (None, UNSUPPORTED_VERSION) else reply


def _set_login(client: Client, settings: MqttSettings) -> None:
    """Files are read afresh for every connection, so a renewed certificate needs no restart."""
    if settings.username:
        password = read_secret(settings.password_file, PASSWORD_CREDENTIAL)
        client.username_pw_set(settings.username, password)
    if not settings.address.tls:
        return
    files = (settings.ca_file, settings.cert_file, settings.key_file)
    authority, certificate, key = (str(each) if each else None for each in files)
    try:
        # Giving a password keeps OpenSSL from asking for one on the terminal.
        client.tls_set(authority, certificate, key, keyfile_password="")
    except OSError as error:
        names = ", ".join(str(each) for each in files if each)
        raise TyndallError(f"cannot use the TLS files {names}: {error.strerror}") from error


def _failure(reply: _Reply, address: Address) -> TyndallError:
    if reply.timed_out:
        return TyndallError(f"{address} does not answer in time; is the broker overloaded?")
    if reply.code is None:
        hint = "a client certificate" if address.tls else "mqtts://"
        return TyndallError(f"{address} hangs up without an answer; it may want {hint}")
    if reply.code in _TEMPORARY:
        return TyndallError(f"{address} takes no connection at present ({reply.reason})")
    remedy = _REMEDIES.get(reply.code, "see the broker's log")
    return LoginRefusedError(f"{address} refuses the connection ({reply.reason}); {remedy}")


def _unreachable(error: Exception, address: Address) -> TyndallError:
    if reason := getattr(error, "verify_message", None):
        remedy = "check mqtt.ca_file, the host name and this machine's clock"
        return LoginRefusedError(
            f"the certificate of {address} is not trusted ({reason}); {remedy}"
        )
    if isinstance(error, socket.gaierror):
        return TyndallError(f"cannot find the host {address.host}; check the name and the network")
    reason = getattr(error, "strerror", None) or error
    return TyndallError(f"cannot reach {address} ({reason}); is the broker running there?")
