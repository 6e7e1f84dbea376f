"""The server's endpoints."""

import asyncio
import base64
import hashlib
import re
import time
from collections.abc import Awaitable, Callable
from functools import partial
from importlib import resources
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

import onward
from onward._serving import completions, embeddings, kserve, transcriptions
from onward._serving.catalog import Catalog
from onward._serving.encoders import Encoder
from onward._serving.fields import Fields
from onward._serving.gate import Gate, Policy
from onward._serving.generation_requests import GenerationRequest, read_chat, read_completion
from onward._serving.language import LanguageService
from onward._serving.replies import Refusal, json_response


def _page() -> Response:
    """Return the chat page. Its policy lets it run its own script, and reach only this server."""
    html = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    hashes = {
        tag: base64.b64encode(hashlib.sha256(contents.encode()).digest()).decode()
        for tag, contents in re.findall(r"(?s)<(script|style)>(.*?)</\1>", html)
    }
    policy = [
        "default-src 'none'; connect-src 'self'; img-src data:",
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
        *(f"{tag}-src 'sha256-{digest}'" for tag, digest in hashes.items()),
    ]
    return Response(html, 200, {"Content-Security-Policy": "; ".join(policy)}, "text/html")


class _Endpoints:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._started = int(time.time())

    def _describe(self, name: str) -> dict[str, Any]:
        service = self._catalog.language.get(name)
        about = {"id": name, "object": "model", "created": self._started, "owned_by": "onward"}
        return about | {"can_chat": service is not None and service.can_chat}

    async def models(self, request: Request) -> Response:
        data = [self._describe(name) for name in self._catalog.summaries]
        return json_response({"object": "list", "data": data})

    async def model(self, request: Request) -> Response:
        name, _ = self._catalog.find(
            self._catalog.summaries, request.path_params["name"], "all uses"
        )
        return json_response(self._describe(name))

    async def metrics(self, request: Request) -> Response:
        text = generate_latest(self._catalog.metrics.registry)
        return Response(text, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def generate(
        self,
        read: Callable[[Fields, LanguageService], GenerationRequest],
        kind: type[completions.Choice],
        request: Request,
    ) -> Response:
        fields = Fields.parse(await request.body())
        _, service = self._catalog.find(self._catalog.language, fields.get("model", str), "text")
        return await completions.respond(
            await asyncio.to_thread(read, fields, service), service, kind
        )

    async def encode(
        self,
        work: Callable[[Fields, Encoder], Awaitable[dict[str, Any]]],
        services: dict[str, Encoder],
        purpose: str,
        request: Request,
    ) -> Response:
        fields = Fields.parse(await request.body())
        name, encoder = self._catalog.find(services, fields.get("model", str), purpose)
        reply = await work(fields, encoder)
        self._catalog.metrics.prompt_tokens.labels(name).inc(reply["usage"]["total_tokens"])
        return json_response(reply | {"model": name})

    async def transcribe(self, request: Request) -> Response:
        fields = await transcriptions.read_form(request)
        _, service = self._catalog.find(self._catalog.speech, fields.get("model", str), "speech")
        return await service.transcribe(fields)

    def _tensor_service(self, request: Request) -> kserve.TensorService:
        name, _, version = request.path_params["name"].partition("/versions/")
        if version not in ("", kserve.VERSION):
            raise Refusal(404, f"each model has only the version {kserve.VERSION}")
        return self._catalog.find(self._catalog.tensors, name, "KServe's protocol")[1]

    async def tensor_metadata(self, request: Request) -> Response:
        return json_response(self._tensor_service(request).metadata())

    async def is_ready(self, request: Request) -> Response:
        return json_response({"name": self._tensor_service(request).name, "ready": True})

    async def infer(self, request: Request) -> Response:
        length = request.headers.get(kserve.LENGTH_HEADER)
        return await self._tensor_service(request).infer(await request.body(), length)


async def _not_found(scope: Scope, receive: Receive, send: Send) -> None:
    raise HTTPException(404)


def make_app(catalog: Catalog, policy: Policy) -> ASGIApp:
    own = _Endpoints(catalog)
    server = {"name": "onward", "version": onward.__version__, "extensions": ["binary_tensor_data"]}
    fixed = {
        "/": _page(),
        "/health": json_response({"status": "ok"}),
        "/v2": json_response(server),
        "/v2/health/live": json_response({"live": True}),
        "/v2/health/ready": json_response({"ready": True}),
    }
    gets = {
        "/metrics": own.metrics,
        "/v1/models": own.models,
        "/v1/models/{name:path}": own.model,
        "/v2/models/{name:path}/ready": own.is_ready,
        "/v2/models/{name:path}": own.tensor_metadata,
    }
    posts: dict[str, Callable[[Request], Awaitable[Response]]] = {
        "/v1/chat/completions": partial(own.generate, read_chat, completions.ChatChoice),
        "/v1/completions": partial(own.generate, read_completion, completions.TextChoice),
        "/v1/audio/transcriptions": own.transcribe,
        "/v1/embeddings": partial(own.encode, embeddings.embed, catalog.embedders, "embeddings"),
        "/v1/rerank": partial(own.encode, embeddings.rerank, catalog.rerankers, "reranking"),
        "/v2/models/{name:path}/infer": own.infer,
    }
    routes = [Route(path, endpoint, methods=["POST"]) for path, endpoint in posts.items()]
    routes += [Route(path, endpoint, methods=["GET"]) for path, endpoint in (fixed | gets).items()]
    router = Router(routes, redirect_slashes=False, default=_not_found)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        # With this key, the router raises for a wrong method, and the gate words the error.
        await router({**scope, "app": router}, receive, send)

    return Gate(app, policy, catalog.metrics)
