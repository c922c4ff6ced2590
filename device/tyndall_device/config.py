"""The node's settings: a TOML file with typed keys, all of them optional."""

import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypeVar
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta

from tyndall_shared.errors import TyndallError
from tyndall_shared.model_card import Kind

FORMAT_VERSION = 1
MAX_BYTES = 64 * 1024
SYSTEM_CONFIG = Path("/etc/tyndall/node.toml")
SYSTEM_STATE = Path("/var/lib/tyndall")


class Address(NamedTuple):
    host: str
    port: int
    tls: bool

    @classmethod
    def parse(cls, url: str) -> "Address":
        if "@" in url:  # Not quoted, as it may hold a password.
            raise ValueError("the broker's address cannot hold a login: set mqtt.username")
        try:
            parts = urlsplit(url)
            tls = {"mqtt": False, "mqtts": True}[parts.scheme]
            if parts.hostname and parts.port != 0 and parts.path in ("", "/") and " " not in url:
                return cls(parts.hostname, parts.port or (8883 if tls else 1883), tls)
        except (KeyError, ValueError):
            pass
        raise ValueError(f"broker {url!r} is not of the form mqtt://HOST:PORT or mqtts://HOST:PORT")

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


class _Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


Section = TypeVar("Section", bound=_Section)


class Sps30Settings(_Section, frozen=True):
    interface: Literal["uart", "i2c"] = "uart"
    port: str = "/dev/serial0"
    bus: str = "/dev/i2c-1"


class Sht85Settings(_Section, frozen=True):
    bus: str = "/dev/i2c-1"


class MqttSettings(_Section, frozen=True):
    broker: str = "mqtt://localhost:1883"
    username: str | None = None
    password_file: Path | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    keepalive_s: Annotated[int, Meta(ge=1, le=3600)] = 30

    def __post_init__(self) -> None:
        if not self.address.tls and (self.ca_file or self.cert_file):
            raise ValueError("ca_file and cert_file need a broker that begins with mqtts://")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        if self.password_file and not self.username:
            raise ValueError("password_file needs username")

    @property
    def address(self) -> Address:
        return Address.parse(self.broker)


class HomeAssistantSettings(_Section, frozen=True):
    discovery: bool = True
    prefix: Annotated[str, Meta(pattern=r"\A[\w-]+(/[\w-]+)*\Z", max_length=128)] = "homeassistant"


def _default_state_dir() -> Path:
    if "STATE_DIRECTORY" in os.environ:
        return Path(os.environ["STATE_DIRECTORY"])
    if SYSTEM_STATE.is_dir():
        return SYSTEM_STATE
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "tyndall"


class Config(_Section, frozen=True):
    version: Annotated[int, Meta(ge=1)] = FORMAT_VERSION
    node_id: str | None = None
    name: Annotated[str, Meta(min_length=1, max_length=128)] | None = None
    state_dir: Path = msgspec.field(default_factory=_default_state_dir)
    model: Path | None = None
    forecaster: Path | None = None
    exceedance_level: Annotated[float, Meta(gt=0, le=1000)] = 35.0
    keep_minutes_days: Annotated[int, Meta(ge=2, le=3650)] = 90
    trust_clock: bool = False
    sps30: Sps30Settings = Sps30Settings()
    sht85: Sht85Settings = Sht85Settings()
    mqtt: MqttSettings = MqttSettings()
    home_assistant: HomeAssistantSettings = HomeAssistantSettings()

    def __post_init__(self) -> None:
        # The id becomes part of topics, where / + and # have meanings.
        if self.node_id is not None and not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.node_id):
            raise ValueError(f"node_id {self.node_id!r} must be 1 to 64 letters, digits, - or _")

    def model_path(self, kind: Kind) -> Path:
        installed = self.state_dir / ("model.onnx" if kind == "calibration" else "forecast.onnx")
        return self.named_models().get(kind, installed)

    def named_models(self) -> dict[Kind, Path]:
        """The model files that were asked for by name, and so must exist."""
        named: dict[Kind, Path | None] = {"calibration": self.model, "forecast": self.forecaster}
        return {kind: path for kind, path in named.items() if path}


def load(path: Path | None = None, broker: str | None = None, **overrides: object) -> Config:
    """Read `path`, or the system's file if there is one. Other arguments outrank the file."""
    if path is None and SYSTEM_CONFIG.exists():
        path = SYSTEM_CONFIG
    config = _read(path) if path else Config()
    try:
        mqtt = config.mqtt if broker is None else _changed(config.mqtt, broker=broker)
        return _changed(config, mqtt=mqtt, **overrides)
    except ValueError as error:
        raise TyndallError(str(error)) from error


def _changed(section: Section, **changes: Any) -> Section:
    """A copy with the changes that are not None, checked as the file's values are."""
    given = {key: value for key, value in changes.items() if value is not None}
    return type(section)(**(msgspec.structs.asdict(section) | given))


def _read(path: Path) -> Config:
    def beside_the_file(kind: type, value: Any) -> Path:
        if kind is not Path or not isinstance(value, str) or not value or "\0" in value:
            raise TypeError("Expected a path in quotes")
        return path.absolute().parent / os.path.expanduser(value)  # noqa: PTH111 (never raises)

    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise TyndallError(f"{path} is over {MAX_BYTES >> 10} KiB: not a configuration")
        table = tomllib.loads(text)
        if isinstance(version := table.get("version"), int) and version > FORMAT_VERSION:
            raise TyndallError(f"{path} has version {version}: upgrade Tyndall to read it")
        return msgspec.convert(table, Config, dec_hook=beside_the_file)
    except OSError as error:
        raise TyndallError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise TyndallError(f"{path} is not UTF-8 text: save it as UTF-8") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise TyndallError(f"{path} is not valid TOML: {error}") from error
    except msgspec.ValidationError as error:
        reason = str(error).replace("Object contains unknown field", "unknown key")
        raise TyndallError(f"{path}: {reason.replace(' - at `$.', ', at `')}") from error
