"""Measure how time and memory grow with a model, and how soon a file past a limit is refused."""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onward

from harness import timing
from models import extreme_models

ROUNDS = 3
CAP = 1 << 30
NODES = (10_000, 30_000, 100_000)


def measure_here(path: str, *shape: str) -> None:
    """Print the seconds and MiB that loading takes, including a first run if `shape` is given."""
    x = np.ones(list(map(int, shape)), np.float32)
    resource.setrlimit(resource.RLIMIT_AS, (CAP if not shape else -1, -1))
    before, start = timing.resident_mib("VmRSS"), time.perf_counter()
    try:
        session = onward.InferenceSession(path)
    except onward.errors.InvalidGraph:
        if shape:
            raise
    if shape:
        session.run(None, {"x": x})
    print(time.perf_counter() - start, timing.resident_mib("VmHWM") - before)


def measure(contents: bytes, *shape: int) -> tuple[float, float]:
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        Path(file.name).write_bytes(contents)
        command = [sys.executable, __file__, "--here", file.name, *map(str, shape)]
        runs = [subprocess.check_output(command).split() for _ in range(ROUNDS)]
    seconds, mib = np.median(np.array(runs, float), axis=0)
    return seconds, mib


def cells(*results: tuple[float, float]) -> list[str]:
    return [x for seconds, mib in results for x in (f"{1000 * seconds:,.0f} ms", f"{mib:.0f} MiB")]


def tables() -> str:
    from harness.report import markdown

    graphs = [["Case", *(cell for size in NODES for cell in (f"{size:,} nodes", "Memory"))]]
    for name, make in extreme_models.LARGE.items():
        files = (make(size).SerializeToString() for size in NODES)
        results = [measure(contents, 1, extreme_models.WIDTH) for contents in files]
        graphs.append([name, *cells(*results)])
    attention = [["Case", "1,000 tokens", "Memory", "10,000 tokens", "Memory"]]
    for name, make in extreme_models.ATTENTION.items():
        results = [measure(make().SerializeToString(), 1, 4, n, 64) for n in (1000, 10_000)]
        attention.append([name, *cells(*results)])
    limits = [["Case", "Slowest", "Most memory"]]
    for name, makers in (
        ("Past a limit: refused", [make for make, _ in extreme_models.PAST_A_LIMIT.values()]),
        ("Constants that keep doubling: loaded", list(extreme_models.GROWING.values())),
    ):
        results = [measure(extreme_models.serialized(make())) for make in makers]
        limits.append([name, *cells(np.max(results, axis=0))])
    return "\n".join(map(markdown, (graphs, attention, limits)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", action="store_true", help="update docs/performance.md")
    parser.add_argument("--here", nargs="+", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.here:
        return measure_here(*arguments.here)
    from compare import describe_machine

    from harness import report

    text = f"{describe_machine()}\n\n{tables()}"
    print(text)
    return report.write({"growth": text}) if arguments.record else None


if __name__ == "__main__":
    main()
