"""Time a model, alone or beside another file or onnxruntime."""

import argparse
import functools
import time
from typing import Any

import numpy as np

from onward import _core
from onward._cli import contenders, flags, inputs, sessions
from onward._cli.output import print_json, print_table
from onward._data.array_files import Values
from onward._timing import milliseconds

_SECONDS = 2
_TURNS = 5
_PAUSE_SECONDS = 0.1
"""An engine's threads spin for a while after a run, which would slow the engine that follows."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    contenders.add_arguments(parser)
    flags.add(parser, "--runs", f"default: as many as fit in {_SECONDS} seconds")
    sessions.add_arguments(parser)


class _Timing:
    def __init__(self, contender: contenders.Contender, feed: Values) -> None:
        self._contender = contender
        self._run = functools.partial(contender.run, contender.adapt(feed))
        self._first_ms: float | None = None
        self._times: list[float] = []

    def take_turn(self, runs: int, seconds: float) -> None:
        """Warm up, and then time at least so many runs, for at least so long."""
        if self._first_ms is None:
            self._first_ms = milliseconds(self._run)
        self._run()
        wanted = len(self._times) + runs
        deadline = time.monotonic() + seconds
        while len(self._times) < wanted or time.monotonic() < deadline:
            self._times.append(milliseconds(self._run))

    def result(self) -> dict[str, Any]:
        least, median, slow = np.percentile(self._times, [0, 50, 90]).tolist()
        return {
            "model": self._contender.file.name,
            "engine": self._contender.engine,
            "runs": len(self._times),
            "load_ms": self._contender.load_ms,
            "first_run_ms": self._first_ms,
            "min_ms": least,
            "median_ms": median,
            "p90_ms": slow,
        }


def _measure(timings: list[_Timing], runs: int | None) -> list[dict[str, Any]]:
    """Several contenders take turns, so that a busy moment of the machine slows them alike."""
    least_runs, seconds = (runs, 0) if runs else (_TURNS, _SECONDS)
    turns = 1 if len(timings) == 1 else min(_TURNS, least_runs)
    for turn in range(turns):
        for timing in timings:
            if len(timings) > 1:
                time.sleep(_PAUSE_SECONDS)
            timing.take_turn((least_runs + turn) // turns, seconds / turns)
    return [timing.result() for timing in timings]


def _print_one(result: dict[str, Any], machine: str) -> None:
    lines = (
        "Median {median_ms:.3f} ms (fastest {min_ms:.3f}, 90th percentile {p90_ms:.3f})",
        "{runs} runs; {machine}",
        "Loaded in {load_ms:.1f} ms; the first run took {first_run_ms:.3f} ms",
    )
    print("\n".join(lines).format(machine=machine, **result))


def _print_several(results: list[dict[str, Any]], machine: str) -> None:
    columns = {
        "Model": "{model}",
        "Engine": "{engine}",
        ">Speed": "{speed:.2f}x",
        ">Median": "{median_ms:.3f}",
        ">90th percentile": "{p90_ms:.3f}",
        ">Loading": "{load_ms:.1f}",
        ">First run": "{first_run_ms:.3f}",
    }
    print_table([*columns], ([cell.format(**row) for cell in columns.values()] for row in results))
    print(f"\nTimes are in ms; {machine}")


def main(arguments: argparse.Namespace) -> None:
    files = contenders.files_of(arguments)
    ours = [contenders.on_onward(file, sessions.config_of(arguments)) for file in files]
    session = ours[0][1]
    threads = session.threads()
    theirs = [
        contenders.on_onnxruntime(file, arguments.optimization, arguments.provider, threads)
        for file in (files if arguments.against else [])
    ]
    feed = inputs.gather(arguments, session.inputs())
    field = [*theirs, *(contender for contender, _ in ours)]
    results = _measure([_Timing(contender, feed) for contender in field], arguments.runs)
    for result in results:
        result["speed"] = results[0]["median_ms"] / result["median_ms"]
    machine = f"threads: {threads}; instruction set: {_core.isa()}"
    if arguments.json:
        shapes = {name: getattr(value, "shape", None) for name, value in feed.items()}
        figures = results[0] if len(results) == 1 else {"results": results}
        print_json({"shapes": shapes, "threads": threads, "isa": _core.isa(), **figures})
    elif len(results) == 1:
        _print_one(results[0], machine)
    else:
        _print_several(results, machine)
