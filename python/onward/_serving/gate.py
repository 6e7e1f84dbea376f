"""What every request passes through: who may ask, how much, and whether they are still there."""

import asyncio
import hmac
from collections.abc import Collection
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from onward._serving.metrics import Metrics
from onward._serving.replies import Refusal

OPEN_PATHS = ("/", "/health", "/v2/health/live", "/v2/health/ready")
"""These need no key, and tell nothing about the models."""
BODY_SECONDS = 60


@dataclass(frozen=True)
class Policy:
    hosts: Collection[str] | None
    """The Host header must have one of these names, unless this is None."""
    api_key: str | None
    max_body: int
    max_requests: int


def _host_name(header: str) -> str:
    name, colon, port = header.lower().rpartition(":")
    return (name if colon and port.isdecimal() else header.lower()).strip("[]")


class Gate:
    def __init__(self, app: ASGIApp, policy: Policy, metrics: Metrics) -> None:
        self._app, self._policy, self._metrics = app, policy, metrics
        self._working = 0
        metrics.in_progress.set_function(lambda: self._working)

    def _check_caller(self, path: str, headers: Headers) -> None:
        policy, host = self._policy, headers.get("host", "")
        # A page on another site can point its own name at this machine, but not change that name.
        if policy.hosts is not None and _host_name(host) not in policy.hosts:
            raise Refusal(403, "the Host header is not this server's; see --allow-host")
        if (origin := headers.get("origin")) and origin not in (
            f"http://{host}",
            f"https://{host}",
        ):
            raise Refusal(403, "pages of other origins may not use this server")
        if policy.api_key is None or path in OPEN_PATHS:
            return
        scheme, _, key = headers.get("authorization", "").partition(" ")
        is_right = hmac.compare_digest(key.strip().encode("latin-1"), policy.api_key.encode())
        if scheme.lower() != "bearer" or not is_right:
            message = "expected the server's key in the header 'Authorization: Bearer KEY'"
            raise Refusal(401, message, code="invalid_api_key")

    async def _read_body(self, headers: Headers, receive: Receive) -> bytes | None:
        """Return None if the client leaves first."""
        most = self._policy.max_body
        too_large = Refusal(413, f"the body may have at most {most} bytes; see --max-body")
        if int(headers.get("content-length", 0)) > most:
            raise too_large
        if headers.get("content-encoding", "identity") != "identity":
            raise Refusal(415, "the body must not be compressed")
        body = bytearray()
        while (message := await receive())["type"] == "http.request":
            body += message.get("body", b"")
            if len(body) > most:
                raise too_large
            if not message.get("more_body"):
                return bytes(body)
        return None

    async def _work(self, scope: Scope, headers: Headers, receive: Receive, send: Send) -> None:
        """Handle a request that has a body, and cancel that if its client leaves."""
        try:
            body = await asyncio.wait_for(self._read_body(headers, receive), BODY_SECONDS)
        except asyncio.TimeoutError:
            raise Refusal(408, f"the body must arrive within {BODY_SECONDS} seconds") from None
        if body is None:
            return

        async def replay() -> Message:
            return {"type": "http.request", "body": body}

        handling = asyncio.ensure_future(self._app(scope, replay, send))
        leaving = asyncio.ensure_future(receive())
        try:
            await asyncio.wait((handling, leaving), return_when=asyncio.FIRST_COMPLETED)
        finally:
            leaving.cancel()
            handling.cancel()
            await asyncio.wait((handling,))
        if not handling.cancelled():
            handling.result()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, status = Headers(scope=scope), 0

        async def send_and_note(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            self._check_caller(scope["path"], headers)
            if scope["method"] != "POST":
                await self._app(scope, receive, send_and_note)
                return
            if self._working >= self._policy.max_requests:
                message = f"the server has {self._working} requests already; try again soon"
                raise Refusal(429, message, code="rate_limit_exceeded")
            self._working += 1
            try:
                await self._work(scope, headers, receive, send_and_note)
            finally:
                self._working -= 1
        except Exception as error:
            response = Refusal.of(error).response(scope["path"])
            if not status:
                await response(scope, receive, send_and_note)
        finally:
            # 499 is what proxies log for a client that has left.
            self._metrics.requests.labels(status or 499).inc()
