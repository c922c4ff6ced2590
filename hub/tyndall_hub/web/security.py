"""The Host check, and the headers that confine what a page may load."""

import ipaddress
import socket
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tyndall_hub.config import WebSettings

OPENSTREETMAP_TILES = "https://tile.openstreetmap.org/{z}/{x}/{y}.png"
# What mDNS and home routers put after a computer's name. No stranger can register these.
HOME_DOMAINS = (".local", ".lan", ".home", ".home.arpa", ".internal", ".localdomain")
UNKNOWN_HOST = (
    "This hub does not answer to that name. Its operator can add it to web.allowed_hosts."
)


def tile_url(settings: WebSettings) -> str:
    return settings.tile_url or OPENSTREETMAP_TILES


class SecurityMiddleware:
    """Middleware. Without the Host check, a web site could point its own name at this computer and
    read a hub on a private network through a visitor's browser (DNS rebinding)."""

    def __init__(self, app: ASGIApp, settings: WebSettings) -> None:
        self._app = app
        computer = socket.gethostname()
        own = ["localhost", computer, settings.listen.rpartition(":")[0]]
        own.append(urlsplit(settings.url or "").hostname or "")
        own += [f"{computer.partition('.')[0]}{domain}" for domain in ("", *HOME_DOMAINS)]
        self._names = {name.lower().rstrip(".") for name in (*own, *settings.allowed_hosts) if name}
        tiles = urlsplit(tile_url(settings).replace("{s}", "*"))
        # Framing stays allowed, so that a town can embed the pages. A frame on another site gets
        # no cookie, and no page has anything to click that changes the record.
        policy = (
            "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; "
            f"img-src 'self' data: {tiles.scheme}://{tiles.netloc}; connect-src 'self'; "
            "base-uri 'none'; form-action 'self'"
        )
        self._headers = {
            "Content-Security-Policy": policy,
            "X-Content-Type-Options": "nosniff",
            # OpenStreetMap's tile policy requires a Referer. This sends the origin alone.
            "Referrer-Policy": "strict-origin-when-cross-origin",
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                # One address gives the operator and a visitor different answers.
                operator = scope.get("state", {}).get("operator")
                caching = {"Cache-Control": "no-store" if operator else "private, no-cache"}
                MutableHeaders(scope=message).update(self._headers | caching)
            await send(message)

        if scope["type"] == "http" and not self._is_ours(Headers(scope=scope).get("host", "")):
            await PlainTextResponse(UNKNOWN_HOST, 400)(scope, receive, send_with_headers)
        else:
            await self._app(scope, receive, send_with_headers)

    def _is_ours(self, host: str) -> bool:
        try:
            name = (urlsplit(f"//{host}").hostname or "").rstrip(".")
            if name not in self._names:
                ipaddress.ip_address(name)  # Nobody can point an address elsewhere.
        except ValueError:
            return False
        return True
