"""How long a traced run would take on many cores, if only its tasks and barriers held it back.

The model leaves out what cores share: the memory's bandwidth, the last cache and the power budget.
"""

import heapq
import math
import statistics
from collections.abc import Sequence

import numpy as np
from onward import _core

HOP_SECONDS = 0.5e-6
"""A loop is taken to cost this to hand out, and this again to collect, for each doubling of its
threads."""

Loop = tuple[int, Sequence[float]]
"""This is how many threads take part, and the seconds of each task."""

Trace = tuple[float, Sequence[Loop]]
"""This is how long a run took on one thread, and its loops."""


def loop_seconds(members: int, tasks: Sequence[float]) -> float:
    """Play a loop as the pool runs it: each member does its own tasks, and then helps the next."""
    starts = [len(tasks) * i // members for i in range(members + 1)]
    nexts = starts[:-1]
    # Each member has its clock, how far along the others it is, and how many had nothing left.
    waiting = [(0.0, member, 0, 0, False) for member in range(members)]
    end = 0.0
    while waiting:
        clock, member, step, misses, has_helped = heapq.heappop(waiting)
        owner = (member + step) % members
        if step == members or misses == _core.MAX_MISSES:
            end = max(end, clock)
        elif nexts[owner] < starts[owner + 1]:
            heapq.heappush(waiting, (clock + tasks[nexts[owner]], member, step, misses, True))
            nexts[owner] += 1
        else:
            heapq.heappush(waiting, (clock, member, step + 1, misses + (not has_helped), False))
    return end + 2 * HOP_SECONDS * math.log2(members)


def modelled_seconds(traces: Sequence[Trace]) -> float:
    """Return the time of a run from several traces of it, which have the same tasks.

    Each task takes its median time, which leaves out the machine's interrupts.
    """
    serial = statistics.median(
        seconds - sum(sum(tasks) for _, tasks in loops) for seconds, loops in traces
    )
    return serial + sum(
        loop_seconds(same[0][0], np.median([tasks for _, tasks in same], axis=0).tolist())
        for same in zip(*(loops for _, loops in traces), strict=True)
    )
