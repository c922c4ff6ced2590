"""The file that `tyndall-hub add-node` writes and `tyndall-node join` installs."""

from pathlib import Path
from typing import Annotated, Self

import msgspec
from msgspec import Meta

from tyndall_shared.broker import Address
from tyndall_shared.settings import MAX_SECRET_CHARACTERS, Section, read_settings
from tyndall_shared.signing import KEY_PATTERN
from tyndall_shared.topics import NODE_ID

FORMAT_VERSION = 1

Line = Annotated[str, Meta(pattern=r"\A[^\x00-\x1f]+\Z", max_length=MAX_SECRET_CHARACTERS)]


class Enrolment(Section, frozen=True, kw_only=True):
    """All that a node needs to join a broker. It holds a password, so keep the file private."""

    version: Annotated[int, Meta(ge=1)] = FORMAT_VERSION
    broker: str
    username: Line | None = None
    password: Line | None = None
    node_id: str | None = None
    name: Annotated[str, Meta(min_length=1, max_length=128)] | None = None
    # The public half of the key with which the operator signs models.
    rollout_key: Annotated[str, Meta(pattern=KEY_PATTERN)] | None = None
    # The authority that signed the broker's certificate, as PEM.
    ca_certificate: str | None = None

    def __post_init__(self) -> None:
        if not Address.parse(self.broker).tls and self.ca_certificate:
            raise ValueError("ca_certificate needs a broker that begins with mqtts://")
        if self.password and not self.username:
            raise ValueError("a password needs a username")
        if self.node_id is not None and not NODE_ID.fullmatch(self.node_id):
            raise ValueError(f"node_id {self.node_id!r} must be 1 to 64 letters, digits, - or _")

    @classmethod
    def read(cls, path: Path) -> Self:
        return read_settings(path, cls, FORMAT_VERSION)

    def as_toml(self) -> str:
        import tomlkit  # Not at the top, as a running node has no use for it.

        given = {key: value for key, value in msgspec.structs.asdict(self).items() if value}
        advice = "# Holds a password. On the node: sudo tyndall-node join THIS_FILE\n"
        return advice + tomlkit.dumps(given)
