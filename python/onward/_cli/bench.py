"""Time a model."""

import argparse
import time

import numpy as np

from onward import _core
from onward._cli import common
from onward._cli.output import print_json

_SECONDS = 2
_LEAST_RUNS = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_arguments(parser)
    parser.add_argument(
        "--runs", type=common.positive, help=f"(default: as many as fit in {_SECONDS} seconds)"
    )


def main(arguments: argparse.Namespace) -> None:
    workload = common.Workload.of(arguments)
    first_ms = common.milliseconds(workload.run)
    workload.run()
    times: list[float] = []
    deadline = time.monotonic() + (0 if arguments.runs else _SECONDS)
    while len(times) < (arguments.runs or _LEAST_RUNS) or time.monotonic() < deadline:
        times.append(common.milliseconds(workload.run))
    least, median, slow = np.percentile(times, [0, 50, 90]).tolist()
    threads = workload.session.threads()
    if arguments.json:
        print_json(
            {
                "runs": len(times),
                "shapes": {name: getattr(x, "shape", None) for name, x in workload.feed.items()},
                "threads": threads,
                "isa": _core.isa(),
                "load_ms": workload.load_ms,
                "first_run_ms": first_ms,
                "min_ms": least,
                "median_ms": median,
                "p90_ms": slow,
            }
        )
        return
    print(f"Median {median:.3f} ms (fastest {least:.3f}, 90th percentile {slow:.3f})")
    print(f"{len(times)} runs; threads: {threads}; instruction set: {_core.isa()}")
    print(f"Loaded in {workload.load_ms:.1f} ms; the first run took {first_ms:.3f} ms")
