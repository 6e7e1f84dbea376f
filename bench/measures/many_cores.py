"""The speed-up that a run's tasks allow on more cores than this machine has."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from onward import _core

from harness.engines import open_session
from harness.rows import Row, Settings
from harness.scaling_model import Trace, modelled_seconds
from models import language_models, suite
from workers.generation_engine import Engine

CORES = (16, 64)
CONTEXT = 512


def running(case: suite.Case, threads: int) -> Callable[[], object]:
    session = open_session("onward", suite.model_path(case.model), threads)
    return partial(session.run, None, case.inputs(np.random.default_rng(0)))


def decoding(threads: int) -> Callable[[], object]:
    generator = Engine("onward", language_models.one_billion(), threads).prefill(CONTEXT)
    generator.generate_next_token()
    return generator.generate_next_token


WORKLOADS = {
    "resnet50": partial(running, suite.Case("resnet50")),
    "bert 1x128": partial(running, suite.Case("bert", 1, 128)),
    "llama-1b int4 decoding": decoding,
}


def traced(work: Callable[[], object]) -> Trace:
    ends: list[float] = []

    def timed() -> None:
        ends.append(time.perf_counter())
        work()
        ends.append(time.perf_counter())

    loops = _core.trace_tasks(timed)
    return ends[1] - ends[0], loops


def many_cores(settings: Settings) -> Iterator[Row]:
    """Plan each run for many threads, and trace it on one. The peer is the run on one thread."""
    if not settings.is_last:
        return
    for case in filter(settings.wants, WORKLOADS):
        works = {cores: WORKLOADS[case](cores) for cores in (1, *CORES)}
        # The first round makes the plans.
        _, *rounds = [[*map(traced, works.values())] for _ in range(1 + 2 * settings.rounds)]
        alone, *shared = (1000 * modelled_seconds(each) for each in zip(*rounds, strict=True))
        for cores, milliseconds in zip(CORES, shared, strict=True):
            yield Row("many cores", case, cores, milliseconds, alone)
