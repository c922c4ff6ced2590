"""Puts nodes into a store, and serves its dashboard at a fixed time."""

import json
import socket
import threading
from contextlib import contextmanager

import httpx
import uvicorn

from tests.broker import PATIENCE_S
from tests.hub.fleet import HOUR, MARCH, health, state
from tyndall_hub.config import Config
from tyndall_hub.config.web import WebSettings
from tyndall_hub.store import ingest, nodes
from tyndall_hub.web import create_app

DAY = 24 * HOUR
THIS_HOUR = MARCH + 20 * DAY + 12 * HOUR  # Thursday 21 March 2024, noon in UTC.
NOW = THIS_HOUR + 600
MARKUP = '<img src=x onerror="document.title=1">'


def add_node(
    store,
    node_id,
    hours=(),
    live=None,
    end=THIS_HOUR,
    place=(50.0, 8.0),
    flags="",
    simulated=False,
    **columns,
):
    """`hours` are PM2.5 up to `end`, with None for a gap. `live` is the value of its `state`."""
    starts = range(end - len(hours) * HOUR, end, HOUR)
    with store.write() as db:
        key = nodes.register(db, [node_id], simulated=simulated)[node_id]
        rows = [
            {"node": key, "time": start, "flags": flags, "pm25": pm25}
            | {"pm25_low": pm25 / 2, "pm25_high": 2 * pm25, "pm25_raw": 3 * pm25}
            for start, pm25 in zip(starts, hours, strict=True)
            if pm25 is not None
        ]
        ingest.add_hours(db, rows)
        known = dict(zip(("latitude", "longitude"), place or (None, None), strict=True))
        if live is not None:
            known |= {
                "online": True,
                "heard_s": NOW,
                "state_heard_s": NOW,
                "state": json.dumps(state(NOW, live) | {"aqi": None}),
                "health": json.dumps(health()),
            }
        nodes.update(db, {key: known | columns})
    return key


@contextmanager
def serving(store, clock=lambda: NOW, timezone=None, await_exit=False, **web):
    """The dashboard of that store on a free port. Yields a client for it.

    The server takes 0.2 s to stop, which a test waits for only with `await_exit`.
    """
    config = Config(store=store.location, timezone=timezone, web=WebSettings(**web))
    app = create_app(store, config, clock)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, ws="none"))
    listener = socket.create_server(("127.0.0.1", 0))  # The server closes it.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        with client_for(f"http://127.0.0.1:{listener.getsockname()[1]}/") as client:
            yield client
    finally:
        server.should_exit = True
        if await_exit:
            thread.join(PATIENCE_S)


def client_for(url):
    # There is no TLS, and loading its certificates would take longer than most tests.
    return httpx.Client(
        base_url=url, follow_redirects=True, timeout=PATIENCE_S, trust_env=False, verify=False
    )
