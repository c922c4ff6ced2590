"""A real nginx that serves a hub under /air/, set up as the manual says."""

import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from tests.broker import PATIENCE_S, free_port, until

SETTINGS = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path .;
    proxy_temp_path .;
    fastcgi_temp_path .;
    scgi_temp_path .;
    uwsgi_temp_path .;
    server {{
        listen 127.0.0.1:{port};
        location /air/ {{
            proxy_pass http://127.0.0.1:{hub_port}/;
            proxy_set_header Host $host;
            proxy_set_header X-Forwarded-Proto $scheme;
        }}
    }}
}}
"""


@contextmanager
def nginx(folder, hub_port):
    """Yields the address of the hub's front page."""
    if not (program := shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")):
        advice = "needs nginx: `sudo apt install nginx-light` or `brew install nginx`"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(advice)
    port = free_port()
    (folder / "nginx.conf").write_text(SETTINGS.format(port=port, hub_port=hub_port))
    process = subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "error.log"])
    try:
        until((folder / "nginx.pid").exists)  # It writes that once it listens.
        yield f"http://127.0.0.1:{port}/air/"
    finally:
        process.terminate()
        process.wait(PATIENCE_S)
