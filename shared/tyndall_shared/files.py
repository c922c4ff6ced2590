"""Writing a file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tyndall_shared.errors import TyndallError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path whose contents replace `path` if the block succeeds."""
    scratch = path.parent / f".{path.name}.{os.getpid()}.part"
    try:
        if path.exists() and not path.is_file() and not path.is_dir():
            yield path  # A pipe or a device, such as /dev/stdout, must not be renamed over.
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise TyndallError(f"cannot write {path}: {error.strerror or error}") from error
