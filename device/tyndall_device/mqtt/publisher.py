"""Which payload goes to which topic, in which order, and what is said again after a break."""

import math
import random
from collections.abc import Callable
from typing import Any, Protocol

import msgspec

from tyndall_device.config import Config
from tyndall_device.mqtt import home_assistant
from tyndall_device.mqtt.link import NodeLink
from tyndall_device.mqtt.outbox import Outbox
from tyndall_shared.flags import Flag
from tyndall_shared.home_assistant import STATE_LIFE_S
from tyndall_shared.link import Answered, Connected, Event, Message, Received, Subscription
from tyndall_shared.payloads import Forecast, Health, State
from tyndall_shared.topics import OFFLINE, ONLINE, Topic

# Home Assistant needs a moment between discovering an entity and hearing its state.
SUBSCRIBING_S = 2.0


class PayloadSource(Protocol):
    def state(self) -> State: ...

    def health(self) -> Health: ...

    def forecast(self) -> tuple[Forecast, float | None]:
        """The forecast, and the seconds for which it holds."""


class Publisher:
    """Asks its source for a payload only while there is a connection to send it on."""

    def __init__(
        self,
        config: Config,
        node_id: str,
        link: NodeLink,
        outbox: Outbox,
        source: PayloadSource,
        timer: Callable[[], float],
    ) -> None:
        self._config, self._node_id, self._timer = config, node_id, timer
        self._link, self._outbox, self._source = link, outbox, source
        self._birth_topic = config.home_assistant.birth_topic
        self._discovery_topic = config.home_assistant.discovery_topic(node_id)
        self._equipment: home_assistant.Equipment | None = None
        self._announce_at = self._repeat_at = math.inf

    def poll(self, timeout_s: float) -> list[Event]:
        """Work the connection, waiting at most `timeout_s`, and pass on what happened."""
        due = self._timer() >= min(self._announce_at, self._repeat_at)
        if self._outbox.idle and not due and self._link.stays_idle(timeout_s):
            return []
        self._outbox.send_next()
        events = self._link.poll(timeout_s)
        for event in events:
            self._outbox.handle(event)
            match event:
                case Connected():
                    self._start_session()
                case Received(self._birth_topic, payload) if payload == ONLINE:
                    # Spread out, as every device on the network hears the same birth message.
                    self._announce_at = self._timer() + random.uniform(0.2, 2)
                case Answered(Message(self._discovery_topic), None):
                    self._repeat_at = self._timer() + SUBSCRIBING_S
        if self._timer() >= self._announce_at:
            self._announce()
        if self._timer() >= self._repeat_at:
            self._repeat_at = math.inf
            self.publish_state()
            self.publish_health()
            self.publish_forecast()
        self._outbox.send_next()
        return events

    def describe(self, equipment: home_assistant.Equipment) -> None:
        if equipment != self._equipment:
            self._equipment, self._announce_at = equipment, self._timer()

    def publish_state(self) -> None:
        if not self._link.connected:
            return
        state = self._source.state()
        # While the sensor warms up there is nothing to say yet, as opposed to a fault to report.
        if state.pm25_raw is not None or Flag.SENSOR_FAULT in state.flags:
            self._link.send(self._message(Topic.STATE, state, qos=0, life_s=STATE_LIFE_S))

    def publish_health(self) -> None:
        if self._link.connected:
            self._link.send(self._message(Topic.HEALTH, self._source.health(), retain=True))

    def publish_forecast(self) -> None:
        if self._link.connected:
            forecast, life_s = self._source.forecast()
            self._link.send(self._message(Topic.FORECAST, forecast, retain=True, life_s=life_s))

    def close(self) -> None:
        """Say `offline`, which a clean disconnection would keep the broker from doing."""
        self.publish_health()  # The retained one must count the last hours that were delivered.
        self._link.leave(Message(Topic.STATUS.of(self._node_id), OFFLINE, retain=True))

    def _start_session(self) -> None:
        """Readings go before anything that the broker might hang up on."""
        self._link.send(Message(Topic.STATUS.of(self._node_id), ONLINE, retain=True))
        self._outbox.send_next()
        self.publish_state()
        # Before `health`, from which a subscriber learns of a gap and at once asks for it.
        self._link.send(Subscription(Topic.RESEND.of(self._node_id), qos=1))
        self.publish_health()
        self.publish_forecast()
        if self._config.home_assistant.discovery:
            self._link.send(Subscription(self._birth_topic))
            self._announce()

    def _announce(self) -> None:
        self._announce_at = math.inf
        if self._config.home_assistant.discovery and self._link.connected and self._equipment:
            device = home_assistant.discovery(self._config, self._node_id, self._equipment)
            self._link.send(
                Message(self._discovery_topic, msgspec.json.encode(device), retain=True)
            )

    def _message(self, topic: Topic, payload: msgspec.Struct, **options: Any) -> Message:
        return Message(topic.of(self._node_id), msgspec.json.encode(payload), **options)
