"""Generating text, beside onnxruntime-genai on the same files and llama.cpp on the same shapes."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from onward import _core

import workers
from harness import timing
from harness.rows import Row, Settings
from models import language_models, llama
from workers.generation_engine import CONTEXTS, ENGINES, PREFILL, STEPS, Engine

MODELS: dict[str, tuple[llama.Llama, Callable[[], Path]]] = {
    "smollm2 fp32": (llama.SMOLLM2, partial(language_models.built, "fp32", pruned=True)),
    "smollm2 int4": (llama.SMOLLM2, partial(language_models.built, "int4", pruned=True)),
    "llama-1b int4": (llama.ONE_BILLION, partial(language_models.one_billion, pruned=True)),
}
PREFILL_ROUNDS = 3
"""Each round takes seconds, which is long enough to need no warm-up."""


def prefill_seconds(engines: dict[str, Engine]) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in engines}
    for i in range(PREFILL_ROUNDS):
        for name in list(engines)[:: -1 if i % 2 else 1]:
            timing.wait_until_idle()
            start = time.perf_counter()
            engines[name].prefill(PREFILL)
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(samples) for name, samples in times.items()}


def llama_cpp_speed(path: Path, threads: int, *flags: object) -> float:
    """Return tokens a second, by llama.cpp's own benchmark.

    It runs with and without flash attention, and the better result counts.
    """
    timing.wait_until_idle()
    command = [
        f"{os.environ['ONWARD_LLAMA_CPP']}/bin/llama-bench",
        "-m",
        path,
        "-t",
        threads,
        *flags,
    ]
    output = subprocess.check_output(
        [*map(str, command), "-fa", "0,1", "-o", "json"], stderr=subprocess.DEVNULL
    )
    return max(statistics.median(result["samples_ts"]) for result in json.loads(output))


def peak_mib(engine: str, folder: Path, threads: int) -> float:
    command = [
        sys.executable,
        *workers.script("generation_engine"),
        engine,
        str(folder),
        str(threads),
    ]
    return float(subprocess.check_output(command))


def measure_model(model: str, settings: Settings) -> Iterator[Row]:
    shape, make = MODELS[model]
    name, precision = model.split()
    folder, threads = make(), settings.threads
    engines = {engine: Engine(engine, folder, threads) for engine in ENGINES}

    def rows(
        case: str, speeds: dict[str, float], flags: list[object], share: float | None
    ) -> Iterator[Row]:
        row = partial(
            Row,
            case=f"{precision} {case}, {name}",
            threads=threads,
            onward=speeds["onward"],
            unit="/s",
        )
        yield row("genai", peer=speeds["peer"], share_of_peak=share)
        if precision == "int4":
            yield row(
                "llama.cpp",
                peer=llama_cpp_speed(language_models.as_gguf(name, shape), threads, *flags),
            )

    speeds = {engine: PREFILL / seconds for engine, seconds in prefill_seconds(engines).items()}
    yield from rows(
        "prefill", speeds, ["-p", PREFILL, "-n", 0, "-r", PREFILL_ROUNDS, "--no-warmup"], None
    )
    for length in CONTEXTS:
        bandwidths: list[float] = []
        seconds = timing.interleave(
            {engine: each.decoding(length) for engine, each in engines.items()},
            settings.rounds,
            lambda found=bandwidths: found.append(_core.read_bandwidth(threads)),
        )
        speeds = {engine: STEPS / each for engine, each in seconds.items()}
        share = (
            speeds["onward"]
            * shape.bytes_for_token(precision, length)
            / statistics.median(bandwidths)
        )
        flags = ["-p", 0, "-n", STEPS, "-d", length, "-r", settings.rounds]
        yield from rows(f"decoding after {length}", speeds, flags, share)
    own, theirs = (peak_mib(engine, folder, threads) for engine in ENGINES)
    yield Row("generation memory", f"{precision}, {name}", threads, own, theirs, unit="MiB")


def generation(settings: Settings) -> Iterator[Row]:
    for model in filter(settings.wants, MODELS):
        yield from measure_model(model, settings)
