"""What a measure is given, and what it gives."""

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
    """Less is better, in every unit but examples and tokens a second."""

    measure: str
    case: str
    threads: int
    onward: float
    peer: float
    unit: str = "ms"
    share_of_peak: float | None = None
    """Of the arithmetic's; for decoding, of the memory's bandwidth."""
    cosine: float | None = None
    """Between Onward's first output and the peer's."""

    @property
    def ratio(self) -> float:
        return (
            self.onward / self.peer if self.unit in ("examples", "/s") else self.peer / self.onward
        )


@dataclass
class Settings:
    threads: int
    rounds: int
    wanted: list[str]
    """Parts of the names of the cases to run; all if it is empty."""
    is_last: bool = True
    """Whether no other number of threads follows."""
    seconds: float = timing.LEAST_SECONDS
    """The least time for which a race goes on."""

    def wants(self, case: object) -> bool:
        return any(part in str(case) for part in self.wanted or [""])

    def workloads(self, cases: Iterable[suite.Case]) -> Iterator[tuple[str, Path, Inputs]]:
        for case in filter(self.wants, cases):
            yield str(case), suite.model_path(case.model), case.inputs(np.random.default_rng(0))

    def pair(self, path: Path, **settings: str) -> dict[str, Any]:
        return {
            "onward": open_session("onward", path, self.threads, **settings),
            "onnxruntime": open_session("onnxruntime", path, self.threads),
        }
