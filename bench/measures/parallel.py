"""Training MiniLM on single-thread ranks, beside independent processes and PyTorch's DDP."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing.connection import Listener
from pathlib import Path
from typing import Any

import workers
from harness.rows import Row, Settings
from measures.training import export

BATCH = 8
"""Each rank gets this many examples. In a pipeline, they make four micro-batches."""


class Job:
    def __init__(self, ranks: list[Any]) -> None:
        self.ranks = ranks

    def step(self, mode: str = "together") -> list[dict[str, float]]:
        """Take a step, and return each rank's seconds and usage."""
        for rank in self.ranks:
            rank.send(mode)
        return [rank.recv() for rank in self.ranks]


@contextmanager
def start(engine: str, ranks: int, batch: int, **layout: Any) -> Iterator[Job]:
    python = sys.executable if engine == "onward" else os.environ["ONWARD_TORCH"] + "/bin/python"
    with tempfile.TemporaryDirectory() as folder, Listener(f"{folder}/socket") as listener:
        command = [
            Path(sys.executable).with_name("mpiexec"),
            "-n",
            str(ranks),
            python,
            "-W",
            "ignore",
        ]
        command += [
            *workers.script("parallel_worker"),
            engine,
            folder,
            str(batch),
            json.dumps(layout),
        ]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL), ExitStack() as stack:
            job = Job([stack.enter_context(listener.accept()) for _ in range(ranks)])
            job.step()
            yield job


def scaling(rounds: int) -> Iterator[Row]:
    """Time the same processes as they alternate between training together and independently."""
    with ExitStack() as stack:
        jobs = {
            "data parallel": stack.enter_context(start("onward", 2, BATCH)),
            "sharded": stack.enter_context(start("onward", 2, BATCH, shard_optimizer=True)),
            "PyTorch's DDP": stack.enter_context(start("pytorch", 2, BATCH)),
        }
        rates: dict[tuple[str, str], list[float]] = {
            (name, mode): [] for name in jobs for mode in ("together", "apart")
        }
        for i in range(2 * rounds + 1):
            for name, mode in list(rates)[:: -1 if i % 2 else 1]:
                times = [rank["seconds"] for rank in jobs[name].step(mode)]
                if mode == "together":
                    times = [max(times)] * len(times)
                rates[name, mode].append(sum(BATCH / each for each in times))
    rate = {key: statistics.median(samples) for key, samples in rates.items()}
    for name in jobs:
        yield Row("scaling", name, 1, rate[name, "together"], rate[name, "apart"], unit="/s")
    for name in list(jobs)[:-1]:
        yield Row(
            "ddp", name, 1, rate[name, "together"], rate["PyTorch's DDP", "together"], unit="/s"
        )


def optimizer_state() -> Iterator[Row]:
    def largest(ranks: int) -> float:
        with start("onward", ranks, 1, shard_optimizer=True) as job:
            return max(rank["optimizer_bytes"] for rank in job.step()) / 2**20

    whole = largest(1)
    for ranks in (2, 4):
        yield Row("shard", f"{ranks} ranks", 1, largest(ranks), whole, unit="MiB")


def idleness(rounds: int) -> Iterator[Row]:
    stages = 2
    for parts in (2, 4, 8):
        layout = {"pipeline_stages": stages, "micro_batches": parts}
        with start("onward", stages, BATCH * parts // 4, **layout) as job:
            shares = [
                statistics.mean(rank["idle_share"] for rank in job.step()) for _ in range(rounds)
            ]
        ideal = (stages - 1) / (parts + stages - 1)
        case = f"{stages} stages, {parts} micro-batches"
        yield Row("idle", case, 1, 100 * statistics.median(shares), 100 * ideal, unit="%")


def parallel(settings: Settings) -> Iterator[Row]:
    if settings.threads == 1 and settings.wants("minilm"):
        export("minilm")
        yield from scaling(settings.rounds)
        yield from optimizer_state()
        yield from idleness(settings.rounds)
