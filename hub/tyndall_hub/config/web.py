"""The `[web]` table."""

import socket
from typing import Annotated, Literal
from urllib.parse import urlencode

from msgspec import Meta

from tyndall_shared.settings import Section

IndexName = Literal["us", "eu", "uk", "ca", "au", "in"]
TileUrl = Annotated[str, Meta(pattern=r"\Ahttps?://(\{s\}\.)?[\w.-]+(:\d+)?/\S+\Z")]
HostName = Annotated[str, Meta(pattern=r"\A[\w.-]+\Z")]
Address = Annotated[str, Meta(pattern=r"\Ahttps?://[\w.-]+(:\d+)?(/[^\s?#]*)?\Z")]
Origin = Annotated[str, Meta(pattern=r"\A(\*|https?://[\w.-]+(:\d+)?/?)\Z")]
# One text for every reader, or one for each language's code.
Text = str | dict[str, str]


class WebSettings(Section, frozen=True):
    listen: str = "127.0.0.1:8425"
    # Where visitors find the pages, if that is not where the hub listens.
    url: Address | None = None
    title: str = "Air quality"
    about: Text = ""
    credits: Text = ""
    index: IndexName = "us"
    # For a visitor whose browser asks for none that the hub has.
    language: str = "en"
    # Names that visitors use, beside this computer's own. Without a scheme or a port.
    allowed_hosts: tuple[HostName, ...] = ()
    # The web sites whose scripts may read the public data, or "*" for all.
    allowed_origins: tuple[Origin, ...] = ()
    # With this set, the street map is on from the start.
    tile_url: TileUrl | None = None
    tile_credit: str | None = None

    def link(self, path: str = "", /, **parameters: str) -> str:
        """A page's whole address, for use outside the pages."""
        host, _, port = self.listen.rpartition(":")
        if host in ("0.0.0.0", "[::]"):
            name = socket.gethostname()
            host = name if "." in name else f"{name}.local"
        root = (self.url or f"http://{host}:{port}".removesuffix(":80")).rstrip("/")
        return f"{root}/{path}?{urlencode(parameters)}".removesuffix("?")
