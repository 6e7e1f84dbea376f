"""Training beside PyTorch, eager and compiled. Each engine has its own process."""

import json
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import workers
from harness.rows import Row, Settings
from workers import training_worker

CASES = {"minilm 8x128": ("minilm", 8), "resnet18 8": ("resnet18", 8), "mlp 64": ("mlp", 64)}
PEERS = ("eager", "compiled")
BUDGET_MIB = 8192


def command(engine: str, model: str, batch: int, threads: int) -> list[str]:
    python = sys.executable if engine == "onward" else os.environ["ONWARD_TORCH"] + "/bin/python"
    return [
        python,
        "-W",
        "ignore",
        *workers.script("training_worker"),
        engine,
        model,
        str(batch),
        str(threads),
    ]


def export(model: str) -> None:
    if not training_worker.path_of(model).exists():
        subprocess.run(command("export", model, 0, 0), check=True)


def start(engine: str, model: str, batch: int, threads: int) -> subprocess.Popen[str]:
    return subprocess.Popen(
        command(engine, model, batch, threads),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def answer(worker: Any, *, after_turn: bool = False) -> dict[str, Any]:
    if after_turn:
        print(file=worker.stdin, flush=True)
    line = worker.stdout.readline()
    if not line:
        raise SystemExit(f"{Path(worker.args[3]).name} {' '.join(worker.args[4:])} failed")
    return json.loads(line)


def training(settings: Settings) -> Iterator[Row]:
    """Time one AdamW step. Memory is compared with whichever peer takes less."""
    for case in filter(settings.wants, CASES):
        model, batch = CASES[case]
        export(model)
        with ExitStack() as stack:
            workers, latest = {}, {}
            for engine in ("onward", *PEERS):
                workers[engine] = stack.enter_context(start(engine, model, batch, settings.threads))
                latest[engine] = answer(workers[engine])
            losses = [report["loss"] for report in latest.values()]
            if max(losses) - min(losses) > 1e-4 * max(losses):
                raise SystemExit(f"{case}: the engines' first losses differ: {losses}")
            times: dict[str, list[float]] = {engine: [] for engine in workers}
            for i in range(settings.rounds):
                for engine in list(workers)[:: -1 if i % 2 else 1]:
                    latest[engine] = answer(workers[engine], after_turn=True)
                    times[engine] += latest[engine]["seconds"]
        ms = {engine: 1000 * statistics.median(samples) for engine, samples in times.items()}
        for peer in PEERS:
            yield Row(peer, case, settings.threads, ms["onward"], ms[peer])
        least = min(latest[peer]["mib"] for peer in PEERS)
        yield Row("step memory", case, settings.threads, latest["onward"]["mib"], least, unit="MiB")


def largest_batch(engine: str, threads: int) -> int:
    """Find a batch size that fits in memory, within 2% of one that does not.

    Memory grows nearly in step with the batch, so each trial says which to try next.
    """

    def peak(batch: int) -> float:
        with start(engine, "bert", batch, threads) as worker:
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
        for peer in PEERS:
            theirs = largest_batch(peer, settings.threads)
            yield Row("capacity", f"bert, {peer}", settings.threads, own, theirs, unit="examples")
