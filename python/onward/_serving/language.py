"""A language model in the server. A thread runs its engine, and the event loop takes the tokens."""

import asyncio
import copy
import threading
import time
from collections.abc import AsyncGenerator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

from onward import genai
from onward._serving.metrics import Metrics
from onward._serving.tool_calls import ToolFormat, format_of
from onward.errors import InvalidArgument
from onward.genai._reply import Reply

FLUSH_SECONDS = 0.03
"""Tokens after the first are handed over this often. Doing so takes a core from the model."""


class LanguageService:
    def __init__(
        self, name: str, model: genai.TextModel, search: dict[str, Any], metrics: Metrics
    ) -> None:
        """`search` has the options for requests that do not set them."""
        model._model._rules(model._options(search))
        self.search = search
        self.name, self.model, self._metrics = name, model, metrics
        self._engine = model._model._engine
        self._has_work = threading.Event()
        self._listeners: set[Callable[[], None]] = set()
        self._threads: list[threading.Thread] = []
        self._tokenizing = ThreadPoolExecutor(1)
        metrics.engines.statistics[name] = self._engine.statistics

    def with_adapter(self, name: str) -> "LanguageService":
        """Return a service for one of the model's adapters, which shares this one's steps."""
        other = copy.copy(self)
        other.name, other.search = name, self.search | {"adapter": name}
        return other

    def tokenize(self, encode: Callable[[], list[int]]) -> list[int]:
        """Call `encode` on the one thread that tokenizes for this model.

        The tokenizer keeps a cache of words, of some megabytes, for each thread that has used it.
        """
        return self._tokenizing.submit(encode).result()

    def template(self, *, has_tools: bool) -> str | None:
        try:
            return self.model._vocabulary.template(has_tools=has_tools)
        except InvalidArgument:
            return None

    @cached_property
    def can_chat(self) -> bool:
        return self.template(has_tools=False) is not None

    @cached_property
    def tool_format(self) -> ToolFormat | None:
        return format_of(self.template(has_tools=True) or "")

    def _run(self, loop: asyncio.AbstractEventLoop) -> None:
        while self._has_work.wait():
            self._has_work.clear()
            is_busy = True
            while is_busy:
                is_busy = self._engine.run_for(FLUSH_SECONDS)
                try:
                    loop.call_soon_threadsafe(self._notify)
                except RuntimeError:  # The loop has closed, since the server has stopped.
                    return

    def _notify(self) -> None:
        for listen in self._listeners:
            listen()

    async def follow(
        self, submissions: Sequence[Callable[[], Reply]]
    ) -> AsyncGenerator[list[Reply], None]:
        """Submit prompts, and yield their replies whenever those have grown, until all are done.

        Closing the generator cancels them.
        """
        replies: list[Reply] = []
        failures: list[Exception] = []
        has_news = asyncio.Event()

        def listen() -> None:
            try:
                if sum(reply.collect() for reply in replies):
                    has_news.set()
            except Exception as error:
                failures.append(error)
                has_news.set()

        if not self._threads:
            loop = asyncio.get_running_loop()
            self._threads.append(threading.Thread(target=self._run, args=(loop,), daemon=True))
            self._threads[0].start()
        start, is_first, is_done = time.perf_counter(), True, False
        self._listeners.add(listen)
        try:
            replies.extend(submit() for submit in submissions)
            self._has_work.set()
            while not is_done:
                await has_news.wait()
                has_news.clear()
                if failures:
                    raise failures.pop()
                if is_first:
                    self._metrics.first_token.labels(self.name).observe(time.perf_counter() - start)
                is_first, is_done = False, all(reply.is_done for reply in replies)
                yield replies
            self._metrics.generation.labels(self.name).observe(time.perf_counter() - start)
        finally:
            self._listeners.discard(listen)
            for reply in replies:
                reply.close()
                self._count(reply)

    def _count(self, reply: Reply) -> None:
        self._metrics.prompt_tokens.labels(self.name).inc(reply.prompt_tokens)
        self._metrics.cached_tokens.labels(self.name).inc(reply.cached_tokens)
        self._metrics.generated_tokens.labels(self.name).inc(sum(len(x.tokens) for x in reply.rows))
