"""Training beside PyTorch, eager and compiled. Each engine has its own process."""

import json
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onward import _core

import workers
from harness.rows import Row, Settings
from workers import training_worker
from workers.training_worker import LORA

CASES = {
    "minilm 8x128": ("minilm", 8),
    "resnet18 8": ("resnet18", 8),
    "vit 2": ("vit", 2),
    f"{LORA} 4x128": (LORA, 4),
    "mlp 64": ("mlp", 64),
}
MODES = ("eager", "compiled")
BUILDS = {"conda-forge": "ONWARD_TORCH", "PyPI": "ONWARD_PYPI_TORCH"}
"""Each of these variables names an environment with that build of PyTorch."""
BUDGET_MIB = 8192


def python_of(build: str) -> str:
    return os.environ[BUILDS[build]] + "/bin/python"


@dataclass(frozen=True)
class Engine:
    name: str
    build: str = "conda-forge"

    def command(self, model: str, batch: int, threads: int, precision: str = "fp32") -> list[str]:
        python = sys.executable if self.name.startswith("onward") else python_of(self.build)
        arguments = map(str, (self.name, model, batch, threads, precision))
        return [python, "-W", "ignore", *workers.script("training_worker"), *arguments]

    def start(self, *arguments: Any) -> subprocess.Popen[str]:
        return subprocess.Popen(
            self.command(*arguments), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )


ONWARD = Engine("onward")
PEERS = [Engine(mode, build) for mode in MODES for build in BUILDS]


def export(model: str) -> None:
    if model != LORA and not training_worker.path_of(model).exists():
        subprocess.run(Engine("export").command(model, 0, 0), check=True)


def answer(worker: Any, *, after_turn: bool = False) -> dict[str, Any]:
    if after_turn:
        print(file=worker.stdin, flush=True)
    line = worker.stdout.readline()
    if not line:
        raise SystemExit(f"{Path(worker.args[3]).name} {' '.join(worker.args[4:])} failed")
    return json.loads(line)


def take_turns(
    case: str, settings: Settings, precision: str
) -> tuple[dict[Engine, float], dict[Engine, float]]:
    """Return each engine's milliseconds for a step, and its peak memory."""
    model, batch = CASES[case]
    export(model)
    with ExitStack() as stack:
        running, latest = {}, {}
        for engine in (ONWARD, *PEERS):
            worker = engine.start(model, batch, settings.threads, precision)
            running[engine] = stack.enter_context(worker)
            latest[engine] = answer(worker)
        losses = [report["loss"] for report in latest.values()]
        if max(losses) - min(losses) > (1e-4 if precision == "fp32" else 2e-2) * max(losses):
            raise SystemExit(f"{case}: the engines' first losses differ: {losses}")
        times: dict[Engine, list[float]] = {engine: [] for engine in running}
        for i in range(settings.rounds):
            for engine in list(running)[:: -1 if i % 2 else 1]:
                latest[engine] = answer(running[engine], after_turn=True)
                times[engine] += latest[engine]["seconds"]
    return (
        {engine: 1000 * statistics.median(samples) for engine, samples in times.items()},
        {engine: report["mib"] for engine, report in latest.items()},
    )


def training(settings: Settings) -> Iterator[Row]:
    """Time one AdamW step. Memory is compared with whichever peer takes least."""
    threads = settings.threads
    for case in filter(settings.wants, CASES):
        ms, mib = take_turns(case, settings, "fp32")
        operations = int(subprocess.check_output(Engine("count").command(*CASES[case], threads)))
        peak = max(_core.peak_flops(threads) for _ in range(9))
        share = operations / (ms[ONWARD] / 1000) / peak
        for mode in MODES:
            peer = min((x for x in PEERS if x.name == mode), key=ms.__getitem__)
            yield Row(
                mode, case, threads, ms[ONWARD], ms[peer], share_of_peak=share, peer_name=peer.build
            )
        least = min(mib[peer] for peer in PEERS)
        yield Row("step memory", case, threads, mib[ONWARD], least, unit="MiB")
        if case.startswith(LORA):
            with Engine("onward int4").start(*CASES[case], threads) as worker:
                answer(worker)
                own = answer(worker, after_turn=True)["mib"]
            yield Row("step memory", f"int4 {case}", threads, own, least, unit="MiB")
        if _core.isa().endswith("bf16") and case != "mlp 64":
            ms, _ = take_turns(case, settings, "bf16")
            peer = min(PEERS, key=ms.__getitem__)
            name = f"{peer.name}, {peer.build}"
            yield Row("autocast", case, threads, ms[ONWARD], ms[peer], peer_name=name)


def largest_batch(engine: str, threads: int) -> int:
    """Find a batch size that fits in memory, within 2% of one that does not.

    Memory grows nearly in step with the batch, so each trial says which to try next.
    """

    def peak(batch: int) -> float:
        with Engine(engine).start("bert", batch, threads) as worker:
            return answer(worker)["mib"]

    peaks = {batch: peak(batch) for batch in (12, 24)}
    while True:
        fits = max((n for n in peaks if peaks[n] <= BUDGET_MIB), default=0)
        fails = min((n for n in peaks if n > fits), default=sys.maxsize)
        margin = max(1, fits // 50)
        if fails - fits <= margin:
            return fits
        latest, first = list(peaks)[-1], 12
        slope = (peaks[latest] - peaks[first]) / (latest - first)
        guess = latest + int((BUDGET_MIB - peaks[latest]) // slope)
        batch = min(max(guess, fits + margin), fails - 1)
        peaks[batch] = peak(batch)


def capacity(settings: Settings) -> Iterator[Row]:
    """Find the largest batch of BERT at 128 tokens. Threads hardly change it, so it runs once."""
    if settings.wants("bert") and settings.is_last:
        export("bert")
        own = largest_batch("onward", settings.threads)
        for peer in MODES:
            theirs = largest_batch(peer, settings.threads)
            yield Row("capacity", f"bert, {peer}", settings.threads, own, theirs, unit="examples")
