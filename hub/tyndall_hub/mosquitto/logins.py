"""Who may log in to the broker. Mosquitto's own files are written from this one."""

import base64
import fcntl
import hashlib
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import msgspec

from tyndall_shared.errors import TyndallError

FILE_NAME = "tyndall.json"
# Each of these has the login of its own name. Every other login is a node's, and is its id.
SERVICES = ("hub", "operator", "homeassistant", "subscriber", "other-makes")
# As `mosquitto_passwd` has it. A random password needs no slower hash.
HASH_ROUNDS = 101


class BrokerSetup(msgspec.Struct, kw_only=True):
    format_version: Literal[1] = 1
    # As the nodes reach it.
    address: str
    # Where programs on this computer reach a broker that has TLS, without it.
    local_port: int = 1883
    # The operator's own certificate and its key. Without them, TLS uses a self-signed one.
    certificate: str | None = None
    private_key: str | None = None
    # The public key that the nodes were given.
    rollout_key: str | None = None
    password_hashes: dict[str, str] = {}

    @property
    def nodes(self) -> list[str]:
        return sorted(self.password_hashes.keys() - SERVICES)

    def new_password(self, login: str) -> str:
        """Add the login, or end its old password. Only the hash is kept."""
        password, salt = secrets.token_hex(16), secrets.token_bytes(12)
        digest = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, HASH_ROUNDS)
        encoded = (base64.b64encode(part).decode() for part in (salt, digest))
        self.password_hashes[login] = "$".join(("", "7", str(HASH_ROUNDS), *encoded))
        return password


@contextmanager
def opened(folder: Path) -> Iterator[BrokerSetup | None]:
    """The folder's set-up if it has one. Other commands wait meanwhile, so no login is lost."""
    if not folder.is_dir():
        raise TyndallError(
            f"there is no folder {folder}: install Mosquitto, or name its folder with --dir"
        )
    if not os.access(folder, os.W_OK):
        raise TyndallError(f"cannot write to {folder}: run this with sudo")
    lock = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield _read(folder / FILE_NAME)
    finally:
        os.close(lock)


def _read(path: Path) -> BrokerSetup | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=BrokerSetup)
    except FileNotFoundError:
        return None
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise TyndallError(f"{path} is damaged, or from a later release: {error}") from error
