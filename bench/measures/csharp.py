"""MiniLM through onnxruntime's C# binding on each engine's library, beside the same from Python."""

import os
import statistics
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from onward import compat

import workers
from harness import native_clients, timing
from harness.rows import Row, Settings
from models import suite

STARTS = 7
"""Where a session's memory happens to lie changes its time by several percent, for all its life."""


def answer(worker: subprocess.Popen[str]) -> list[float]:
    if not (line := worker.stdout.readline()):
        raise SystemExit("the C# program failed")
    return list(map(float, line.split()))


def turn_of(worker: subprocess.Popen[str]) -> list[float]:
    timing.wait_until_idle()
    print(timing.TURN_SECONDS, file=worker.stdin, flush=True)
    return answer(worker)


def start(folder: Path, *arguments: object) -> subprocess.Popen[str]:
    command = native_clients.csharp_program(Path(workers.__file__).with_name("Turns.cs"))
    environment = os.environ | native_clients.DOTNET_ENVIRONMENT | {"LD_LIBRARY_PATH": str(folder)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([*command, *map(str, arguments)], env=environment, **pipes)


def time_afresh(settings: Settings, path: Path, inputs: Mapping[str, Any]) -> dict[str, float]:
    """Return the median seconds of each language and engine, with new processes and sessions."""
    sessions, ids, turns = settings.pair(path), inputs["input_ids"], {}
    expected = sessions["onnxruntime"].run(None, inputs)[0][0, 0]
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folders = {
            "onward": Path(compat.library_path()).parent,
            "onnxruntime": native_clients.installed(native_clients.real_library(), scratch),
        }
        for engine, folder in folders.items():
            worker = stack.enter_context(start(folder, path, settings.threads, len(ids), *ids.flat))
            if np.abs(answer(worker) - expected).max() > 1e-4 * np.abs(expected).max():
                raise SystemExit(f"the result from C# on {engine} differs from onnxruntime's")
            turns[f"csharp {engine}"] = partial(turn_of, worker)
            work = partial(sessions[engine].run, None, inputs)
            turns[f"python {engine}"] = partial(timing.take_turn, work)
        return timing.alternate(turns, settings.rounds, settings.seconds)


def csharp(settings: Settings) -> Iterator[Row]:
    for case, path, inputs in settings.workloads(x for x in suite.CASES if x.model == "minilm"):
        starts = [time_afresh(settings, path, inputs) for _ in range(STARTS)]
        ms = {name: 1000 * statistics.median(each[name] for each in starts) for name in starts[0]}
        rows = [
            Row(x, case, settings.threads, ms[f"{x} onward"], ms[f"{x} onnxruntime"])
            for x in ("csharp", "python")
        ]
        yield from rows
        yield Row("lead", case, settings.threads, *(row.ratio for row in rows), "times")
