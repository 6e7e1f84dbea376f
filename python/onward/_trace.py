"""Profiles in Chrome's trace format, which Perfetto and chrome://tracing show."""

from __future__ import annotations

import json
import os
import time
from typing import Any

from onward import _core
from onward._files import atomic_write

Trace = list[dict[str, Any]]


def trace_of(events: list[_core.Event], process: int | None = None, shift_us: float = 0) -> Trace:
    return [
        {
            "name": event["node"] or event["op"],
            "cat": "Node",
            "ph": "X",
            "pid": os.getpid() if process is None else process,
            "tid": 0,
            "ts": event["start_us"] + shift_us,
            "dur": event["duration_us"],
            "args": {
                "op_name": event["op"],
                "provider": event["provider"],
                "output_shape": event["shape"],
                "flops": event["flops"],
            },
        }
        for event in events
    ]


def stamped_path(prefix: str) -> str:
    seconds, nanoseconds = divmod(time.time_ns(), 10**9)
    stamp = time.strftime("%Y-%m-%d_%H-%M-%S", time.localtime(seconds))
    return f"{prefix}_{stamp}_{nanoseconds:09}.json"


def write_trace(trace: Trace, path: str | os.PathLike[str]) -> None:
    with atomic_write(path) as file:
        file.write(json.dumps(trace).encode())
