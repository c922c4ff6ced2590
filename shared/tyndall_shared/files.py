"""Writing a file whole or not at all."""

import itertools
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tyndall_shared.errors import TyndallError


def check_not_input(out: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse to write over a file that the command reads, under whichever name or link."""
    if out.is_file() and any(each and each.is_file() and each.samefile(out) for each in inputs):
        raise TyndallError(f"{out} is one of the inputs, and would be lost: choose another name")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path whose contents replace those of `path` if the block succeeds.

    A symbolic link stays one, and the file that it leads to keeps its permissions.
    """
    try:
        with _feeding(path) if _is_stream(path) else _renaming(path) as scratch:
            yield scratch
    except OSError as error:
        raise TyndallError(f"cannot write {path}: {error.strerror or error}") from error


def set_aside(path: Path) -> Path:
    """Give a damaged SQLite file and its log the next free name, which is returned."""
    names = (Path(f"{path}.damaged-{number}") for number in itertools.count(1))
    aside = next(name for name in names if not name.exists())
    for suffix in ("-wal", "-shm", ""):
        with suppress(FileNotFoundError):
            Path(f"{path}{suffix}").rename(f"{aside}{suffix}")
    return aside


@contextmanager
def _renaming(path: Path) -> Iterator[Path]:
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.parent / f".{target.name}.{os.getpid()}.part"
    try:
        # It is still a link only if the links form a loop, and `stat` then raises that error.
        if target.is_file() or target.is_symlink():
            mode = stat.S_IMODE(target.stat().st_mode) | stat.S_IWUSR
            scratch.touch(mode)
            scratch.chmod(mode)  # The umask may have taken some bits.
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def _feeding(path: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder) / path.name
        yield scratch
        # Opening a descriptor's file afresh would lose its position, and the shell's >> with it.
        descriptor = _descriptor(path)
        stream = path.open("wb") if descriptor is None else os.fdopen(os.dup(descriptor), "wb")
        with stream, scratch.open("rb") as written:
            shutil.copyfileobj(written, stream)


def _is_stream(path: Path) -> bool:
    """Whether it is a pipe, a device, or one of this process's open files."""
    if not path.exists() or path.is_dir():
        return False
    return not path.is_file() or _descriptor(path) is not None


def _descriptor(path: Path) -> int | None:
    """The file descriptor that an existing path such as /dev/stdout leads to."""
    while path.parent.resolve() != Path("/dev/fd").resolve():
        if not path.is_symlink():
            return None
        path = path.parent / path.readlink()
    return int(path.name)
