"""Running work on a second core.

Threads would take turns at the interpreter's lock, and `multiprocessing` would run a user's script
again in the child unless it has a main guard. So the child is a plain Python process.
"""

import pickle
import pkgutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tyndall_shared.errors import TyndallError
from tyndall_trainer.garbage_collector import collect_seldom


@contextmanager
def in_background(function: str, *arguments: object) -> Iterator[Callable[[], Any]]:
    """Start `module:function`, and yield a function that waits for its result."""
    with TemporaryDirectory() as folder:
        exchange, messages = Path(folder, "exchange"), Path(folder, "messages")
        exchange.write_bytes(pickle.dumps(arguments))
        line = [sys.executable, "-P", "-m", __name__, function, str(exchange)]
        with messages.open("w") as out, subprocess.Popen(line, stdout=out, stderr=out) as child:

            @cache
            def result() -> Any:
                if status := child.wait():
                    last_line = messages.read_text(errors="replace").strip().rpartition("\n")[2]
                    raise TyndallError(f"a second process ended with status {status}: {last_line}")
                return pickle.loads(exchange.read_bytes())

            try:
                yield result
            finally:
                child.kill()


if __name__ == "__main__":
    collect_seldom()
    _work, _exchange = pkgutil.resolve_name(sys.argv[1]), Path(sys.argv[2])
    _exchange.write_bytes(pickle.dumps(_work(*pickle.loads(_exchange.read_bytes()))))
