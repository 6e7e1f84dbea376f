"""Training on several ranks: the settings, and this process's place among the others."""

from __future__ import annotations

import functools
import json
import sys
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import TracebackType
from typing import Any

import numpy as np

from onward import _core
from onward.training._settings import to_json


def note_failure(job: _core.Job, error: BaseException) -> None:
    """So that the other ranks can say why this one has ended."""
    words = "".join(traceback.format_exception_only(error)).strip()
    job.note_failure(words.encode(errors="replace").decode())


@functools.cache
def _report_uncaught_exceptions() -> None:
    earlier = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        earlier(kind, error, trace)
        note_failure(_core.Job.join(0), error)

    sys.excepthook = hook


@dataclass(frozen=True, kw_only=True)
class Parallel:
    """Trains on all the ranks that `mpiexec` started. Without it, there is one.

    The ranks of one pipeline are a replica, and get the same batch. Each replica gets its own part
    of the whole batch, as `shard` gives it. Reading a property starts MPI, as a Trainer does.
    """

    shard_optimizer: bool = False
    """Each rank keeps the optimizer's state for its own slice of the weights alone."""
    pipeline_stages: int | None = None
    """By default one more than the number of `cuts`."""
    micro_batches: int = 1
    """A replica takes its batch in this many parts, along the first axis."""
    cuts: Sequence[str | Sequence[str]] = ()
    """The value, or values, that end each stage but the last. By default they follow from cost."""
    bucket_mib: float = 4.0
    """Gradients are summed over the ranks in pieces of about this size."""
    timeout: float = 1800.0
    """Seconds to wait for another rank, before the job ends."""

    def __post_init__(self) -> None:
        _core.check_training_settings(to_json({"parallel": self}))

    @property
    def rank(self) -> int:
        return self._job().rank()

    @property
    def world_size(self) -> int:
        """How many ranks there are."""
        return self._job().size()

    @property
    def stage(self) -> int:
        return self.rank % self._stages

    @property
    def replica(self) -> int:
        return self.rank // self._stages

    @property
    def replicas(self) -> int:
        return -(-self.world_size // self._stages)

    def shard(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        """This replica's rows of a whole batch. They may be none. A scalar stays as it is."""

        def part(value: Any) -> Any:
            if np.ndim(value) == 0:
                return value
            begin, end = (len(value) * (self.replica + i) // self.replicas for i in (0, 1))
            return value[begin:end]

        return {name: part(value) for name, value in batch.items()}

    @property
    def _stages(self) -> int:
        cuts = [self.cuts] if isinstance(self.cuts, str) else self.cuts
        return int(self.pipeline_stages or len(cuts) + 1)

    def _job(self) -> _core.Job:
        job = _core.Job.join(self.timeout)
        if job.size() > 1:
            _report_uncaught_exceptions()
        return job

    def _exchange(self, call: str, own: Any) -> list[Any]:
        """Each rank's value. All must be in a call of this name."""
        texts = self._job().exchange(call, self.timeout, json.dumps(own))
        return [json.loads(text) for text in texts]
