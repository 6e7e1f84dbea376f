"""The replies of /v1/chat/completions and /v1/completions, whole or streamed."""

import json
import secrets
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from starlette.responses import Response

from onward._serving.generation_requests import GenerationRequest
from onward._serving.language import LanguageService
from onward._serving.replies import EventStream, json_response
from onward.genai._reply import Reply, Row, TokenLogprob


class Choice:
    """One sequence of a reply, which knows how much of it has been sent."""

    id_prefix: str
    whole_object: str
    chunk_object: str

    def __init__(
        self, index: int, row: Row, echo: str, request: GenerationRequest, service: LanguageService
    ) -> None:
        self._index, self._row, self._echo = index, row, echo
        self._request, self._service = request, service
        self._sent_text = self._sent_logprobs = 0
        self._offset = len(echo)
        self._has_started = self._has_ended = False

    def whole(self) -> dict[str, Any]:
        raise NotImplementedError

    def chunks(self) -> list[dict[str, Any]]:
        """Return what has come since the last call."""
        raise NotImplementedError

    def _spell(self, token: int) -> tuple[str, bytes]:
        """Return a token's text and its bytes, which may be only a part of a character."""
        raw = self._service.model._model._grammars.bytes_of(token)
        return raw.decode(errors="backslashreplace"), raw

    def _take_text(self, end: int) -> str:
        text = self._row.text[self._sent_text : end]
        self._sent_text += len(text)
        return text

    def _take_logprobs(self) -> list[TokenLogprob] | None:
        if "logprobs" not in self._request.search:
            return None
        new = self._row.logprobs[self._sent_logprobs :]
        self._sent_logprobs += len(new)
        return new

    def _finish_reason(self) -> str | None:
        return "stop" if self._row.finish_reason == "eos" else self._row.finish_reason


class TextChoice(Choice):
    id_prefix, whole_object, chunk_object = "cmpl-", "text_completion", "text_completion"

    def _logprobs(self) -> dict[str, Any] | None:
        if (new := self._take_logprobs()) is None:
            return None
        tokens, offsets = [], []
        for entry in new:
            text, raw = self._spell(entry.token)
            tokens.append(text)
            offsets.append(self._offset)
            # Each character has one byte that does not continue another.
            self._offset += sum(byte & 0xC0 != 0x80 for byte in raw)
        return {
            "tokens": tokens,
            "token_logprobs": [entry.logprob for entry in new],
            "top_logprobs": [
                {self._spell(token)[0]: logprob for token, logprob in entry.likeliest}
                for entry in new
            ],
            "text_offset": offsets,
        }

    def whole(self) -> dict[str, Any]:
        text, self._echo = self._echo + self._take_text(len(self._row.text)), ""
        self._has_ended = self._row.finish_reason is not None
        reason = self._finish_reason()
        return {
            "index": self._index,
            "text": text,
            "logprobs": self._logprobs(),
            "finish_reason": reason,
        }

    def chunks(self) -> list[dict[str, Any]]:
        has_news = self._sent_text < len(self._row.text) or self._row.finish_reason
        return [self.whole()] if has_news and not self._has_ended else []


class ChatChoice(Choice):
    id_prefix, whole_object, chunk_object = "chatcmpl-", "chat.completion", "chat.completion.chunk"

    def _describe(self, token: int, logprob: float) -> dict[str, Any]:
        text, raw = self._spell(token)
        return {"token": text, "logprob": logprob, "bytes": [*raw]}

    def _logprobs(self) -> dict[str, Any] | None:
        if (new := self._take_logprobs()) is None:
            return None
        entries = [
            self._describe(token, logprob)
            | {"top_logprobs": [self._describe(*x) for x in likeliest]}
            for token, logprob, likeliest in new
        ]
        return {"content": entries, "refusal": None}

    def _content_and_calls(self) -> tuple[str, list[dict[str, Any]]]:
        """Return the new content. The calls come once the row has ended."""
        form, text = self._request.tool_format, self._row.text
        if form is None:
            return self._take_text(len(text)), []
        if not self._row.finish_reason:
            return self._take_text(len(text[: form.content_length(text)].rstrip())), []
        content, calls = form.split(text, self._request.tool_names)
        return self._take_text(len(content.rstrip() if calls else content)), [
            {
                "id": form.new_id(),
                "type": "function",
                "function": {
                    "name": x.name,
                    "arguments": json.dumps(x.arguments, ensure_ascii=False),
                },
            }
            for x in calls
        ]

    def _reason_with(self, calls: list[dict[str, Any]]) -> str | None:
        return "tool_calls" if calls and self._finish_reason() == "stop" else self._finish_reason()

    def whole(self) -> dict[str, Any]:
        content, calls = self._content_and_calls()
        message: dict[str, Any] = {"role": "assistant", "content": content, "refusal": None}
        if calls:
            message |= {"content": content or None, "tool_calls": calls}
        reason = self._reason_with(calls)
        return {
            "index": self._index,
            "message": message,
            "logprobs": self._logprobs(),
            "finish_reason": reason,
        }

    def chunks(self) -> list[dict[str, Any]]:
        def chunk(
            delta: dict[str, Any], logprobs: Any = None, reason: Any = None
        ) -> dict[str, Any]:
            return {
                "index": self._index,
                "delta": delta,
                "logprobs": logprobs,
                "finish_reason": reason,
            }

        if self._has_ended:
            return []
        chunks = [] if self._has_started else [chunk({"role": "assistant", "content": ""})]
        self._has_started, self._has_ended = True, self._row.finish_reason is not None
        content, calls = self._content_and_calls()
        if content:
            chunks.append(chunk({"content": content}, self._logprobs()))
        chunks += [chunk({"tool_calls": [{"index": i, **call}]}) for i, call in enumerate(calls)]
        if self._has_ended:
            is_left = self._sent_logprobs < len(self._row.logprobs)
            chunks.append(
                chunk({}, self._logprobs() if is_left else None, self._reason_with(calls))
            )
        return chunks


def _usage(replies: list[Reply]) -> dict[str, Any]:
    prompt = sum(reply.prompt_tokens for reply in replies)
    generated = sum(len(row.tokens) for reply in replies for row in reply.rows)
    return {
        "prompt_tokens": prompt,
        "completion_tokens": generated,
        "total_tokens": prompt + generated,
        "prompt_tokens_details": {"cached_tokens": sum(reply.cached_tokens for reply in replies)},
    }


async def respond(
    request: GenerationRequest, service: LanguageService, kind: type[Choice]
) -> Response:
    head = {
        "id": kind.id_prefix + secrets.token_hex(12),
        "object": kind.chunk_object if request.streams else kind.whole_object,
        "created": int(time.time()),
        "model": service.name,
    }

    def choices_of(replies: list[Reply]) -> list[Choice]:
        pairs = zip(replies, request.echoes, strict=True)
        rows = [(row, echo) for reply, echo in pairs for row in reply.rows]
        return [kind(i, row, echo, request, service) for i, (row, echo) in enumerate(rows)]

    async def stream() -> AsyncGenerator[list[Any], None]:
        choices: list[Choice] = []
        async with aclosing(service.follow(request.submissions)) as updates:
            async for replies in updates:
                choices = choices or choices_of(replies)
                yield [head | {"choices": [x]} for choice in choices for x in choice.chunks()]
        if request.reports_usage:
            yield [head | {"choices": [], "usage": _usage(replies)}]

    if request.streams:
        return EventStream(stream())
    async with aclosing(service.follow(request.submissions)) as updates:
        *_, replies = [replies async for replies in updates]
    choices = [choice.whole() for choice in choices_of(replies)]
    return json_response(head | {"choices": choices, "usage": _usage(replies)})
