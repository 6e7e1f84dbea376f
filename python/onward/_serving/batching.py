"""Running the texts of many requests through an encoder together."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

BATCH_TOKENS = 2048
"""A larger batch is no faster for each token, and keeps later requests waiting."""
RUN_TOKENS = 24
"""One more run costs about as much as this many tokens, since it reads the weights again."""


@dataclass(frozen=True)
class Encoded:
    ids: Sequence[int]
    type_ids: Sequence[int]


_Waiting = tuple[Encoded, "asyncio.Future[NDArray[Any]]"]


def cheapest_groups(lengths: Sequence[int], *, can_pad: bool) -> list[slice]:
    """Cut sorted lengths into groups, so that the padding and the runs together cost least."""
    cuts = [0, *(i + 1 for i, x in enumerate(lengths) if [x] != list(lengths[i + 1 : i + 2]))]
    best: dict[int, tuple[int, list[slice]]] = {0: (0, [])}
    for i, end in enumerate(cuts[1:]):
        starts = cuts[: i + 1] if can_pad else cuts[i : i + 1]
        cost, start = min((best[x][0] + (end - x) * lengths[end - 1], x) for x in starts)
        best[end] = cost + RUN_TOKENS, [*best[start][1], slice(start, end)]
    return best[len(lengths)][1]


class Batcher:
    """Whatever arrives while one batch runs makes up the next, so a lone request never waits."""

    def __init__(self, run: Callable[[list[Encoded]], NDArray[Any]], *, can_pad: bool) -> None:
        self._run, self._can_pad = run, can_pad
        self._requests: list[list[_Waiting]] = []
        self._worker = ThreadPoolExecutor(1)
        self._task: asyncio.Task[None] | None = None

    async def results(self, texts: Sequence[Encoded]) -> list[NDArray[Any]]:
        loop = asyncio.get_running_loop()
        waiting = [(text, loop.create_future()) for text in texts]
        self._requests.append(sorted(waiting, key=lambda each: len(each[0].ids)))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._work())
        try:
            return list(await asyncio.gather(*(future for _, future in waiting)))
        finally:
            for _, future in waiting:
                future.cancel()

    def _next_batch(self) -> list[_Waiting]:
        """Take a text from each request in turn, so that a large one holds up no other."""
        batch: list[_Waiting] = []
        tokens = 0
        while self._requests and tokens < BATCH_TOKENS:
            request = self._requests.pop(0)
            if not (each := request.pop())[1].done():
                batch.append(each)
                tokens += len(each[0].ids)
            if request:
                self._requests.append(request)
        return sorted(batch, key=lambda each: len(each[0].ids))

    def _compute(self, texts: list[Encoded]) -> list[NDArray[Any] | Exception]:
        groups = cheapest_groups([len(text.ids) for text in texts], can_pad=self._can_pad)
        try:
            return [row for group in groups for row in self._run(texts[group])]
        except Exception as error:
            # Only the text that causes an error may fail.
            return [error] if len(texts) == 1 else [self._compute([text])[0] for text in texts]

    async def _work(self) -> None:
        while batch := self._next_batch():
            results = await asyncio.get_running_loop().run_in_executor(
                self._worker, self._compute, [text for text, _ in batch]
            )
            for (_, future), result in zip(batch, results, strict=True):
                if future.done():
                    continue
                if isinstance(result, Exception):
                    future.set_exception(result)
                else:
                    future.set_result(result)
