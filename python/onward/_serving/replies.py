"""What the server sends: JSON, errors and streams of events."""

import json
import logging
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from onward import errors

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class Refusal(Exception):
    """An error that the client is told about, with the field of the request that caused it."""

    def __init__(
        self, status: int, message: str, *, param: str | None = None, code: str | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.param, self.code = status, param, code

    @classmethod
    def of(cls, error: Exception) -> "Refusal":
        if isinstance(error, Refusal):
            return error
        if isinstance(error, HTTPException):
            return cls(error.status_code, f"{error.detail}: the server has no such endpoint")
        if isinstance(error, errors.InvalidArgument | errors.NotImplemented):
            return cls(400, str(error))
        if isinstance(error, RecursionError):
            return cls(400, "the request's JSON is nested too deep")
        if isinstance(error, errors.Error | MemoryError):
            return cls(500, str(error) or "out of memory")
        # The error's own message might quote a prompt, so the log gets only where it happened.
        bare = RuntimeError(type(error).__name__)
        logging.getLogger("uvicorn.error").error(
            "a request failed", exc_info=(RuntimeError, bare, error.__traceback__)
        )
        return cls(500, "the server failed on this request; its log says where")

    def body(self) -> dict[str, Any]:
        """Return the error as OpenAI's API has it."""
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        kind = _TYPES.get(self.status, kind)
        return {
            "error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}
        }

    def response(self, path: str) -> Response:
        body = {"error": str(self)} if path.startswith("/v2") else self.body()
        headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}
        return json_response(body, self.status, headers.get(self.status))


def to_json(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def json_response(
    value: Any, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(to_json(value), status, headers, "application/json")


class EventStream(Response):
    """Server-sent events, as OpenAI's API sends them.

    The status waits for the first events, so an error before those is an ordinary response.
    """

    def __init__(self, batches: AsyncGenerator[list[Any], None]) -> None:
        self._batches = batches

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def write(events: list[Any], end: bytes = b"") -> None:
            body = b"".join(b"data: " + to_json(event) + b"\n\n" for event in events) + end
            await send({"type": "http.response.body", "body": body, "more_body": not end})

        async with aclosing(self._batches) as batches:
            first = await anext(batches)
            headers = [
                (b"content-type", b"text/event-stream; charset=utf-8"),
                (b"cache-control", b"no-cache"),
                (b"x-accel-buffering", b"no"),
            ]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            await write(first)
            last = []
            try:
                async for events in batches:
                    await write(events)
            except errors.Error as error:
                last.append(Refusal.of(error).body())
            await write(last, b"data: [DONE]\n\n")
