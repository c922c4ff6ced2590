"""Putting a model file in its place, where a running node notices it."""

import shutil
from pathlib import Path

from tyndall_device.config import is_builtin
from tyndall_shared.errors import TyndallError
from tyndall_shared.files import replacing


def previous_path(target: Path) -> Path:
    return target.with_name(f"{target.name}.previous")


def swap_in(source: Path, target: Path) -> bool:
    """False if `target` has that content already, which must not cost the way back."""
    _check_replaceable(target)
    with replacing(target) as incoming:
        shutil.copyfile(source, incoming)
        incoming.chmod(0o644)  # Whatever the umask, the node's own user must be able to read it.
        new = not target.exists() or target.read_bytes() != incoming.read_bytes()
        if new and target.exists():
            with replacing(previous_path(target)) as outgoing:
                shutil.copy(target, outgoing)
    return new


def uninstall(target: Path) -> None:
    """Take the model out of use, and keep it as the previous one."""
    _check_replaceable(target)
    if target.exists():
        target.replace(previous_path(target))


def _check_replaceable(target: Path) -> None:
    if is_builtin(target):
        raise TyndallError('the configuration names the model "builtin"; remove that line first')
