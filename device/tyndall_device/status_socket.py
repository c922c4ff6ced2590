"""How `status` and `doctor` ask a running node: a local socket, which needs no disk."""

import select
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from tyndall_shared.errors import TyndallError
from tyndall_shared.payloads import Health, State

TIMEOUT_S = 10.0


class NodeStatus(msgspec.Struct):
    node_id: str
    state: State
    health: Health


def _address(state_dir: Path) -> str:
    folder = state_dir.stat()
    return f"\0tyndall-{folder.st_dev}-{folder.st_ino}"


class StatusServer:
    """The node's end. It reads nothing from whoever connects, so it cannot be told anything."""

    def __init__(self, state_dir: Path, status: Callable[[], NodeStatus]) -> None:
        self._status = status
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.setblocking(False)
        self._callers = select.poll()
        with suppress(OSError):  # Only Linux has sockets without a file.
            self._socket.bind(_address(state_dir))
            self._socket.listen()
            self._callers.register(self._socket, select.POLLIN)

    def poll(self) -> None:
        if not self._callers.poll(0):
            return
        with suppress(OSError), self._socket.accept()[0] as client:
            client.settimeout(0.1)
            client.sendall(msgspec.json.encode(self._status()))

    def close(self) -> None:
        self._socket.close()


def read_status(state_dir: Path) -> NodeStatus | None:
    """The status of the node that runs on this folder, or None if none does."""
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(TIMEOUT_S)
        try:
            client.connect(_address(state_dir))
        except OSError:
            return None
        try:
            with client.makefile("rb") as reply:
                return msgspec.json.decode(reply.read(2**20), type=NodeStatus)
        except (OSError, msgspec.DecodeError) as error:
            raise TyndallError("the node is running but does not answer; try again") from error
