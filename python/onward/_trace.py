"""Profiles in Chrome's trace format, which Perfetto and chrome://tracing show."""

from __future__ import annotations

import json
import os

from onward import _core
from onward._files import atomic_write


def write_trace(events: list[_core.Event], path: str | os.PathLike[str]) -> None:
    trace = [
        {
            "name": event["node"] or event["op"],
            "cat": "Node",
            "ph": "X",
            "pid": os.getpid(),
            "tid": 0,
            "ts": event["start_us"],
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
    with atomic_write(path) as file:
        file.write(json.dumps(trace).encode())
