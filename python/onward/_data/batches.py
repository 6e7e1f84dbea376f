"""Splitting examples, and dealing them into batches. One seed decides the whole order."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onward._data.examples import Arrays, Examples

Rows = NDArray[Any]


def batch_count(examples: int, size: int, *, whole_only: bool) -> int:
    return examples // size if whole_only else -(-examples // size)


class Batches:
    """A training set and a validation set, of whose batches this rank takes its `own` rows.

    With `whole_only`, a short last batch is dropped. A model with a fixed batch size needs that.
    """

    def __init__(
        self,
        examples: Examples,
        held_out: int,
        size: int,
        seed: int,
        own: Callable[[Rows], Rows],
        *,
        whole_only: bool,
    ) -> None:
        self._examples, self._size, self._seed, self._own = examples, size, seed, own
        self._whole_only = whole_only
        order = np.random.default_rng(seed).permutation(len(examples))
        self._validation, self._training = order[:held_out], order[held_out:]

    def _prepare(self, rows: Rows) -> tuple[Arrays, int]:
        own = self._own(rows)
        batch = self._examples.batch(own if len(own) else rows[:1])
        return batch if len(own) else {name: x[:0] for name, x in batch.items()}, len(rows)

    def _batches(self, rows: Rows, first: int) -> Iterator[tuple[Arrays, int]]:
        """Yield each batch with its size over all ranks, while the next few are being prepared."""
        ahead = min(4, max(1, (os.cpu_count() or 1) // 2))
        waiting: deque[Future[tuple[Arrays, int]]] = deque()
        with ThreadPoolExecutor(ahead) as pool:
            for i in range(first, batch_count(len(rows), self._size, whole_only=self._whole_only)):
                waiting.append(
                    pool.submit(self._prepare, rows[i * self._size : (i + 1) * self._size])
                )
                if len(waiting) > ahead:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()

    def repeating(self, row: int) -> Arrays:
        """Return a batch of the usual size in which every example is this row."""
        return self._prepare(np.full(min(self._size, len(self._training)), row))[0]

    def training(self, epoch: int, first: int) -> Iterator[tuple[Arrays, int]]:
        rng = np.random.default_rng([self._seed, epoch])
        return self._batches(rng.permutation(self._training), first)

    def validation(self) -> Iterator[tuple[Arrays, int]]:
        return self._batches(self._validation, 0)
