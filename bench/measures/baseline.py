"""This build beside another build of Onward. Each has its own process, and they take turns."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import onward

import workers
from harness.rows import Row, Settings
from models import suite


def start(folder: Path, case: suite.Case, threads: int) -> subprocess.Popen[str]:
    arguments = [str(suite.CASES.index(case)), str(threads)]
    return subprocess.Popen(
        [sys.executable, *workers.script("build_worker"), *arguments],
        env=os.environ | {"PYTHONPATH": str(folder)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def ask(worker: Any, request: str | None = None) -> Any:
    if request is not None:
        print(request, file=worker.stdin, flush=True)
    line = worker.stdout.readline()
    if not line:
        raise SystemExit("a build failed to run the case; its error is above")
    return json.loads(line)


def median_milliseconds(pair: list[Any], request: str, settings: Settings) -> list[float]:
    times: list[list[float]] = [[], []]
    end = time.monotonic() + settings.seconds
    rounds = 0
    while rounds < settings.rounds or time.monotonic() < end:
        for i in (rounds % 2, 1 - rounds % 2):
            times[i] += ask(pair[i], request)
        rounds += 1
    return [1000 * statistics.median(each) for each in times]


def baseline(settings: Settings, other: Path) -> Iterator[Row]:
    """Time the float32 cases and their loading, and say whether the outputs have the same bits.

    `other` is the folder that holds the other build's `onward` package.
    """
    folders = [Path(onward.__file__).resolve().parents[1], other.resolve()]
    for case in filter(settings.wants, suite.CASES):
        with ExitStack() as stack:
            pair = [stack.enter_context(start(each, case, settings.threads)) for each in folders]
            ours, theirs = map(ask, pair)
            if ours["package"] == theirs["package"]:
                raise SystemExit(f"'{other}' holds no other build; name a checkout's python folder")
            bits = "same bits" if ours["outputs"] == theirs["outputs"] else "other bits"
            runs = median_milliseconds(pair, "run", settings)
            yield Row("fp32", f"{case}, {bits}", settings.threads, *runs)
            loads = median_milliseconds(pair, "load", settings)
            yield Row("startup", str(case), settings.threads, *loads)
