"""The `[[source]]` tables. Each kind of source says which of these keys it takes."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from tyndall_shared.broker import MqttSettings
from tyndall_shared.makes import Scale
from tyndall_shared.payloads import Latitude, Longitude
from tyndall_shared.settings import Section
from tyndall_shared.topics import NODE_ID

Line = Annotated[str, Meta(pattern=r"\A[^\x00-\x1f\x7f]+\Z", max_length=200)]
Channel = Literal[
    "pm25", "pm25_a", "pm25_b", "pm1", "pm4", "pm10", "temperature", "humidity",
    "n05", "n1", "n25", "n4", "n10", "typical_size",
]  # fmt: skip
Number = Annotated[float, Meta(ge=-1e9, le=1e9)]


class SourceSettings(Section, frozen=True):
    kind: str
    # How Status and the log call it.
    name: Line | None = None

    # Its nodes. `names` has their ids, by each sensor's id at the source.
    node: str | None = None
    names: dict[str, str] = {}  # noqa: RUF012 (msgspec copies it)
    use_names: bool = False
    indoor: bool | None = None
    scale: Scale | None = None
    credit: Line | None = None
    licence: Line | None = None
    publish: bool = False
    simulated: bool = False

    # A sensor's own address, a push, or a service.
    url: Line | None = None
    secret_file: Path | None = None
    key_file: Path | None = None
    read_keys_file: Path | None = None
    api_url: Line | None = None
    ids: Annotated[tuple[int | Line, ...], Meta(max_length=1000)] = ()
    near: tuple[Latitude, Longitude] | None = None
    within_km: Annotated[float, Meta(gt=0, le=200)] | None = None
    history_days: Annotated[int, Meta(ge=0, le=3660)] | None = None
    interval_s: Annotated[int, Meta(ge=10, le=3600)] | None = None

    # A field map.
    mqtt: MqttSettings | None = None
    make: Line | None = None
    corrected: bool = False
    topic: Line | None = None
    topics: dict[Channel, Line] = {}  # noqa: RUF012
    fields: dict[Channel, str] = {}  # noqa: RUF012
    factors: dict[Channel, Number] = {}  # noqa: RUF012
    offsets: dict[Channel, Number] = {}  # noqa: RUF012
    temperature_unit: Line | None = None
    id_field: Line | None = None
    time_field: Line | None = None
    time_format: Line | None = None
    timezone: Line | None = None
    hold_s: Annotated[int, Meta(ge=60, le=6 * 3600)] | None = None

    def __post_init__(self) -> None:
        for node_id in self.node_ids:
            if not NODE_ID.fullmatch(node_id):
                raise ValueError(f"{node_id!r} is no node id: use letters, digits, - and _")
        # It would be sent the password of the hub's own broker.
        if self.mqtt and self.mqtt.username and not self.mqtt.password_file:
            raise ValueError("a source's mqtt.username needs mqtt.password_file")
        if self.within_km and not self.near:
            raise ValueError("within_km needs near")

    @property
    def node_ids(self) -> list[str]:
        return [*self.names.values(), *([] if self.node is None else [self.node])]
