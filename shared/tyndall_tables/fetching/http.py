"""Asking a service politely, with limits on its answer, and errors that never show a key."""

import logging
import math
import ssl
import time
from collections.abc import Callable, Mapping
from http import HTTPStatus
from typing import TypeVar

import httpx
import msgspec

from tyndall_shared import __version__
from tyndall_shared.errors import TyndallError

# It would log each address, and some services take their key in the query.
logging.getLogger("httpx").setLevel(logging.WARNING)

LOOPBACK = ("localhost", "127.0.0.1", "::1")
MAX_BYTES = 16 * 2**20
# After "too many requests": the wait if the service names none, and the longest that is believed.
RATE_LIMIT_WAIT_S, MAX_WAIT_S = 60, 3600

Query = Mapping[str, str | int | float]
Answer = TypeVar("Answer")


class ServiceError(TyndallError):
    """`status` is None if no answer came. `wait_s` is how long the service asks to be left."""

    def __init__(self, message: str, status: int | None = None, wait_s: float = 0) -> None:
        super().__init__(message)
        self.status, self.wait_s = status, wait_s


class Service:
    """`advice` explains HTTP statuses, and `gap_s` is the least time between two requests."""

    def __init__(
        self,
        name: str,
        url: str,
        *,
        gap_s: float = 0,
        timeout_s: float = 60,
        has_key: bool = False,
        advice: Mapping[int, str] | None = None,
        sleep: Callable[[float], object] = time.sleep,
    ) -> None:
        try:
            base = httpx.URL(url)
        except httpx.InvalidURL:
            base = httpx.URL()
        # Not quoted, as it may hold a password.
        if base.scheme not in ("http", "https") or not base.host or base.userinfo or base.query:
            raise TyndallError(
                f"the address of {name} must be of the form http(s)://HOST:PORT/PATH"
            )
        is_secure = base.scheme == "https"
        if has_key and not is_secure and base.host not in LOOPBACK:
            raise TyndallError(f"the address of {name} must begin with https://, as it gets a key")
        self.name, self.host = name, base.netloc.decode()
        self._gap_s, self._timeout_s, self._sleep = gap_s, timeout_s, sleep
        self._advice, self._next_at = advice or {}, -math.inf
        self._client = httpx.Client(
            base_url=base,
            headers={"User-Agent": f"Tyndall/{__version__}"},
            timeout=httpx.Timeout(timeout_s, connect=min(timeout_s, 10)),
            # Plain HTTP is a sensor on the local network: it needs no proxy and no certificates,
            # and has too little memory to keep a connection open.
            trust_env=is_secure,
            verify=is_secure or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            limits=httpx.Limits(max_keepalive_connections=int(is_secure)),
        )

    def close(self) -> None:
        self._client.close()

    def get(
        self, path: str, query: Query | None = None, headers: Mapping[str, str] | None = None
    ) -> bytes:
        """The body of a good answer, or else a ServiceError. It follows no redirection."""
        if (wait_s := self._next_at - time.monotonic()) > 0:
            self._sleep(wait_s)
        try:
            with self._client.stream("GET", path, params=query, headers=headers) as answer:
                used_up = answer.headers.get("x-ratelimit-remaining") == "0"
                self._next_at = time.monotonic() + (_wait_s(answer) if used_up else self._gap_s)
                if not answer.is_success:
                    raise self._refusal(answer)
                return self._body(answer)
        except httpx.TimeoutException:
            raise ServiceError(f"{self.host} does not answer in time") from None
        except httpx.ConnectError as error:
            raise ServiceError(f"cannot reach {self.host} ({error})") from None
        except httpx.HTTPError as error:  # Its text could quote the request.
            raise ServiceError(
                f"{self.host} broke off its answer ({type(error).__name__})"
            ) from None

    def _body(self, answer: httpx.Response) -> bytes:
        body, deadline = bytearray(), time.monotonic() + self._timeout_s
        for chunk in answer.iter_bytes():
            body += chunk
            if len(body) > MAX_BYTES:
                raise ServiceError(f"{self.name}'s answer is over {MAX_BYTES >> 20} MiB", 200)
            if time.monotonic() > deadline:
                raise httpx.ReadTimeout("the answer is too slow")
        return bytes(body)

    def _refusal(self, answer: httpx.Response) -> ServiceError:
        status = answer.status_code
        if status == HTTPStatus.TOO_MANY_REQUESTS:
            self._next_at = time.monotonic() + self._gap_s  # The caller waits.
            return ServiceError(f"{self.name}'s rate limit is used up", status, _wait_s(answer))
        words = f"{status} {httpx.codes.get_reason_phrase(status)}".strip()
        advice = f": {self._advice[status]}" if status in self._advice else ""
        return ServiceError(f"{self.name} answers {words}{advice}", status)


def decoded(name: str, body: bytes, kind: type[Answer]) -> Answer:
    """The JSON that the service of that name has sent."""
    try:
        return msgspec.json.decode(body, type=kind, strict=False)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise ServiceError(f"{name}'s answer is not as documented: {error}"[:300], 200) from None


def _wait_s(answer: httpx.Response) -> float:
    said = answer.headers.get("retry-after") or answer.headers.get("x-ratelimit-reset") or ""
    return min(float(said), MAX_WAIT_S) if said.isdecimal() else RATE_LIMIT_WAIT_S
