"""The hub's settings: a TOML file with typed keys, all of them optional."""

import os
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from tyndall_hub.config.alerts import AdvisorySettings, AlertSettings
from tyndall_hub.config.forecast import ForecastSettings
from tyndall_hub.config.report import ReportSettings
from tyndall_hub.config.sources import SourceSettings
from tyndall_hub.config.web import WebSettings
from tyndall_shared.broker import MqttSettings
from tyndall_shared.errors import TyndallError
from tyndall_shared.home_assistant import HomeAssistantSettings
from tyndall_shared.settings import SYSTEM_DIR, Section, overridden, read_settings
from tyndall_shared.zones import zone

FORMAT_VERSION = 1
SYSTEM_CONFIG = SYSTEM_DIR / "hub.toml"
SYSTEM_PASSWORD = SYSTEM_DIR / "hub-mqtt-password"
SYSTEM_STATE = Path("/var/lib/tyndall-hub")


def _default_store() -> str:
    if SYSTEM_STATE.is_dir():
        return str(SYSTEM_STATE / "hub.sqlite")
    home = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
    return str(home / "tyndall" / "hub.sqlite")


class _DefaultBroker(str):
    """The default address, told apart from the same one in a user's settings."""


class HubMqttSettings(MqttSettings, frozen=True):
    broker: str = _DefaultBroker(MqttSettings().broker)


class Config(Section, frozen=True):
    version: Annotated[int, Meta(ge=1)] = FORMAT_VERSION
    store: Annotated[str, Meta(pattern=r"\A[^\0]+\Z")] = msgspec.field(
        default_factory=_default_store
    )
    timezone: str | None = None
    max_nodes: Annotated[int, Meta(ge=1)] = 5000
    mqtt: HubMqttSettings = HubMqttSettings()
    source: tuple[SourceSettings, ...] = ()
    home_assistant: HomeAssistantSettings = HomeAssistantSettings()
    web: WebSettings = WebSettings()
    alerts: AlertSettings = AlertSettings()
    advisory: tuple[AdvisorySettings, ...] = ()
    forecast: ForecastSettings = ForecastSettings()
    report: tuple[ReportSettings, ...] = ()

    def __post_init__(self) -> None:
        if self.timezone is not None:
            try:
                zone(self.timezone)
            except TyndallError as error:
                raise ValueError(str(error)) from error

    @property
    def names_broker(self) -> bool:
        return bool(self.mqtt.username) or not isinstance(self.mqtt.broker, _DefaultBroker)


def is_url(store: str | Path) -> bool:
    return "://" in str(store)


def load(
    path: Path | None = None,
    store: str | None = None,
    broker: str | None = None,
    listen: str | None = None,
) -> Config:
    """Read `path`, or the system's file if there is one. Other arguments outrank the file."""
    if path is None and SYSTEM_CONFIG.exists():
        path = SYSTEM_CONFIG
    config = read_settings(path, Config, FORMAT_VERSION) if path else Config()
    if store is None and path and not is_url(config.store):
        store = str(path.absolute().parent / os.path.expanduser(config.store))  # noqa: PTH111
    mqtt = overridden(config.mqtt, broker=broker)
    # Outside systemd, the default would be the password of a node on the same machine.
    if mqtt.username and path == SYSTEM_CONFIG and "CREDENTIALS_DIRECTORY" not in os.environ:
        mqtt = overridden(mqtt, password_file=mqtt.password_file or SYSTEM_PASSWORD)
    return overridden(config, store=store, mqtt=mqtt, web=overridden(config.web, listen=listen))
