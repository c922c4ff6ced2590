"""A node's default id. It comes from the hardware, so copies of one SD card image differ."""

import socket
import zlib
from contextlib import suppress
from pathlib import Path

# Best first: a Pi's serial number, then the address of a physical network interface.
_SOURCES = (
    "sys/firmware/devicetree/base/serial-number",
    "sys/class/net/[ew]*/address",
    "etc/machine-id",
)


def hardware_id(root: Path = Path("/")) -> str:
    """Eight hex digits, the same at every boot."""
    for pattern in _SOURCES:
        for path in sorted(root.glob(pattern)):
            with suppress(OSError):
                if serial := path.read_bytes().strip(b"\0\n0:"):
                    return f"{zlib.crc32(serial):08x}"
    return f"{zlib.crc32(socket.gethostname().encode()):08x}"
