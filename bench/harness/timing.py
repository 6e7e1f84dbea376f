"""Timing several engines fairly on a noisy machine."""

import itertools
import re
import statistics
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

TURN_SECONDS = 0.05
"""A shared machine's speed changes from second to second, and short turns give all a fair share."""
LEAST_SECONDS = 5.0


def wait_until_idle() -> None:
    """Lets an engine's spinning threads go to sleep, so that they do not slow the next engine."""
    for _ in range(200):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.001:
            return


def resident_mib(figure: str) -> float:
    """Return the resident memory: "VmRSS" for the current figure, or "VmHWM" for the peak.

    `getrusage` will not do, since a child process inherits its parent's peak.
    """
    return int(re.findall(rf"{figure}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def take_turn(work: Callable[[], object], seconds: float = TURN_SECONDS) -> list[float]:
    wait_until_idle()
    work()  # This wakes the engine's threads, and fills the caches with its own data.
    times: list[float] = []
    while sum(times) < seconds:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return times


def alternate(
    turns: Mapping[str, Callable[[], list[float]]],
    rounds: int,
    seconds: float,
    each_round: Callable[[], None] | None = None,
) -> dict[str, float]:
    """Return the median of the times that each engine's turns give. Their order alternates.

    Quick work gets more than `rounds` rounds, until `seconds` have passed.
    """
    end = time.monotonic() + seconds
    times: dict[str, list[float]] = {name: [] for name in turns}
    for i in itertools.takewhile(lambda i: i < rounds or time.monotonic() < end, itertools.count()):
        for name in list(turns)[:: -1 if i % 2 else 1]:
            times[name] += turns[name]()
        if each_round:
            wait_until_idle()
            each_round()
    return {name: statistics.median(samples) for name, samples in times.items()}


def interleave(
    engines: Mapping[str, Callable[[], object]],
    rounds: int,
    each_round: Callable[[], None] | None = None,
    seconds: float = LEAST_SECONDS,
    turn_seconds: float = TURN_SECONDS,
) -> dict[str, float]:
    """Return the median seconds of each engine's call. They take turns, as in `alternate`."""
    turns = {name: partial(take_turn, work, turn_seconds) for name, work in engines.items()}
    return alternate(turns, rounds, seconds, each_round)
