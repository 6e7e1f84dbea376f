"""The settings that a measure takes, and the rows of results that it yields."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from harness import timing
from harness.engines import Inputs, open_session
from models import suite


@dataclass
class Row:
    """One result for Onward and a peer. Less is better, except for rates and agreements.

    The ratio of two cosines is that of their distances from 1.
    """

    measure: str
    case: str
    threads: int
    onward: float
    peer: float
    unit: str = "ms"
    share_of_peak: float | None = None
    """This is Onward's share of the peak arithmetic rate, or in decoding of the memory bandwidth.
    """
    cosine: float | None = None
    """This is the cosine similarity between Onward's first output and the peer's."""
    peer_name: str = ""
    """Where the faster of several peers counts, this says which that was."""

    @property
    def ratio(self) -> float:
        if self.unit == "cosine":
            return (1 - self.peer) / (1 - self.onward)
        is_gain = self.unit in ("examples", "/s", "% alike", "times")
        return self.onward / self.peer if is_gain else self.peer / self.onward


@dataclass
class Settings:
    threads: int
    rounds: int
    wanted: list[str]
    """A case runs if its name contains one of these. If the list is empty, all cases run."""
    is_last: bool = True
    """This is true for the last number of threads that is measured."""
    seconds: float = timing.LEAST_SECONDS
    """The engines go on taking turns for at least this long."""

    def wants(self, case: object) -> bool:
        return any(part in str(case) for part in self.wanted or [""])

    def workloads(self, cases: Iterable[suite.Case]) -> Iterator[tuple[str, Path, Inputs]]:
        for case in filter(self.wants, cases):
            yield str(case), suite.model_path(case.model), case.inputs(np.random.default_rng(0))

    def pair(self, model: Path | bytes, **settings: str) -> dict[str, Any]:
        return {
            "onward": open_session("onward", model, self.threads, **settings),
            "onnxruntime": open_session("onnxruntime", model, self.threads),
        }
