"""`tyndall-hub serve`."""

import ctypes
import gc
import logging
import os
import signal
import sys
from contextlib import suppress
from typing import Annotated

import typer

from tyndall_hub.commands.options import BrokerOption, ConfigOption, StoreOption
from tyndall_hub.config import load
from tyndall_shared import systemd

# The number of that setting of glibc's `mallopt`.
M_ARENA_MAX = -8


def command(
    config: ConfigOption = None,
    broker: BrokerOption = None,
    store: StoreOption = None,
    listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Where the dashboard is served.")
    ] = None,
) -> None:
    """Collect from the nodes, look after them, and serve the dashboard."""
    _share_one_heap()
    from tyndall_hub.service import running

    logging.basicConfig(format="%(message)s")
    logging.getLogger("tyndall").setLevel(logging.INFO)
    # The store and the sockets release the GIL for every row and packet, and would wait
    # 5 ms each time for a busy job to hand it back.
    sys.setswitchinterval(0.0002)
    gc.freeze()  # The garbage collector need not go through the libraries again and again.
    gc.set_threshold(20_000)  # Nor through a batch of hours while it fills.
    with running(load(config, store=store, broker=broker, listen=listen)) as hub:
        # Either raises KeyboardInterrupt, which unlike setting an event takes no lock.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, signal.default_int_handler)
        print(f"The record is in {hub.store.name}\nThe dashboard is at {hub.url}", flush=True)
        systemd.notify("READY=1")
        try:
            hub.wait()
        except KeyboardInterrupt:
            systemd.notify("STOPPING=1")


def _share_one_heap() -> None:
    """Arrow and glibc would each keep freed memory apart for every thread, and the hub has many."""
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    with suppress(AttributeError, OSError, TypeError):  # Another C library.
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)
