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
    """Record an error, so that the other ranks can say why this one has ended."""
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
    """If this is true, each rank keeps the optimizer's state only for its slice of the weights."""
    pipeline_stages: int | None = None
    """The model is cut into this many stages. The default is one more than the number of `cuts`."""
    micro_batches: int = 1
    """A replica takes its batch in this many parts, along the first axis."""
    cuts: Sequence[str | Sequence[str]] = ()
    """Each stage but the last ends at these values. By default they are chosen to balance cost."""
    bucket_mib: float = 4.0
    """Gradients are summed over the ranks in pieces of about this size."""
    timeout: float = 1800.0
    """A rank waits this many seconds for another, and then the job ends."""

    def __post_init__(self) -> None:
        _core.check_training_settings(to_json({"parallel": self}))

    @property
    def rank(self) -> int:
        return self._job().rank()

    @property
    def world_size(self) -> int:
        """The number of ranks."""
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
        """Return this replica's rows of a whole batch, which may be none. Scalars are kept."""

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
        """Return each rank's value. All ranks must be in a call with this name."""
        texts = self._job().exchange(call, self.timeout, json.dumps(own))
        return [json.loads(text) for text in texts]
