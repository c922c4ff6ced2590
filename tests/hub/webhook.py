"""Local servers for Apprise to post to."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if taken := self.server.takes(message):
            self.server.messages.append(message)
        self.send_response(200 if taken else 500)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    """It keeps the `messages` for which `takes` is true. `url` is its Apprise URL."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.takes, server.messages = lambda _: True, []
        server.url = f"json://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def webhook(tmp_path, monkeypatch):
    """One such server, with its URL in `file`."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving() as server:
        server.file = tmp_path / "notify"
        server.file.write_text(f"# The operator\n\n{server.url}\n")
        yield server
