"""The sweep of single operators, beside onnxruntime."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import sweep
from onnxruntime.capi import onnxruntime_pybind11_state as refusals
from sweep.case import Case

from harness import timing
from harness.engines import open_session
from harness.rows import Row, Settings
from harness.targets import SWEEP_RATIO

ROUNDS, TURN_SECONDS = 3, 0.005
"""There are hundreds of cases, so each is first timed briefly."""


def open_sessions(model: bytes, threads: int) -> dict[str, Any]:
    """Open a case in Onward, and in onnxruntime if that has its operators."""
    sessions = {"onward": open_session("onward", model, threads)}
    with suppress(refusals.Fail, refusals.InvalidGraph, refusals.NotImplemented):
        sessions["onnxruntime"] = open_session("onnxruntime", model, threads)
    return sessions


def agree(case: Case, ours: list[Any], theirs: list[Any]) -> bool:
    def is_close(a: np.ndarray, b: np.ndarray) -> bool:
        if a.shape != b.shape or a.dtype == object:
            return np.array_equal(a, b)
        a, b = a.astype(float), b.astype(float)
        return np.abs(a - b).max(initial=0) <= case.tolerance * np.abs(b).max(initial=0)

    return case.tolerance is None or all(map(is_close, ours, theirs))


def operators(settings: Settings) -> Iterator[Row]:
    """Time each case. One that falls short is measured again for longer, which then counts."""
    for case in filter(settings.wants, sweep.cases()):
        model, feeds = case.build()
        sessions = open_sessions(model, settings.threads)
        calls = {name: partial(each.run, None, feeds) for name, each in sessions.items()}
        if len(calls) > 1 and not agree(case, *(call() for call in calls.values())):
            raise SystemExit(f"{case}: onnxruntime's results differ from Onward's")
        for rounds in (ROUNDS, settings.rounds):
            seconds = timing.interleave(calls, rounds, seconds=0, turn_seconds=TURN_SECONDS)
            times = (1e6 * seconds.get(name, math.nan) for name in ("onward", "onnxruntime"))
            row = Row("operators", str(case), settings.threads, *times, "µs")
            if not row.ratio < SWEEP_RATIO:
                break
        yield row
