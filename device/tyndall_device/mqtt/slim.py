"""Importing paho without the libraries it loads for features that the node is not using.

Proxies bring in an HTTP client, and TLS brings in OpenSSL: together a ninth of the node's memory.
"""

import importlib
import sys
from importlib.util import find_spec
from types import ModuleType


def import_paho(tls: bool) -> None:
    """Call this before anything else imports paho. Later imports of these modules are as usual."""
    # None makes an import fail, and paho takes that to mean that the feature is absent.
    stand_ins: dict[str, ModuleType | None] = {
        "socks": None,
        "urllib.request": ModuleType("urllib.request"),
    }
    if not tls:
        # Paho names these two errors at every read and write, encrypted or not.
        ssl = stand_ins["ssl"] = ModuleType("ssl")
        never = type("NeverRaisedError", (Exception,), {})
        vars(ssl).update(SSLWantReadError=never, SSLWantWriteError=never)
        if find_spec("_sha2") or find_spec("_sha256"):  # Python's own, for a model's id.
            stand_ins["_hashlib"] = None
    absent = {name: each for name, each in stand_ins.items() if name not in sys.modules}
    sys.modules.update(absent)  # type: ignore[arg-type]
    try:
        importlib.import_module("paho.mqtt.client")
    finally:
        for name in absent:
            del sys.modules[name]
