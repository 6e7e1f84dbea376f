"""What the benchmark measures. Each measure yields rows, for one number of threads."""

import importlib
import itertools
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from onward import _core

import workers
from harness import engines, timing
from harness.engines import Inputs, open_session
from harness.rows import Row, Settings
from measures.by_name import safetensors
from measures.csharp import csharp
from measures.first_step import first_step
from measures.generation import generation
from measures.many_cores import many_cores
from measures.operators import operators
from measures.parallel import parallel
from measures.quantization import quantization
from measures.serving import serving
from measures.training import capacity, training
from models import architectures as kinds
from models import derived, suite

TOLERANCE = 1e-4
"""A float32 case is not timed if a peer differs by more than this share of the largest output."""
RANDOM_WEIGHTS_TOLERANCE = 1e-3
"""A deep network with random weights magnifies rounding errors more than a trained one does."""
INT8_COSINE = 0.98
"""Quantization magnifies the last bit of a sum into a whole step, so engines differ this much."""


@dataclass
class Race:
    """Sessions of one model that have taken turns on the same inputs."""

    case: str
    threads: int
    milliseconds: dict[str, float]
    outputs: dict[str, Any]
    share_of_peak: float
    """This is the share of the CPU's peak rate that Onward reached."""

    def row(self, measure: str, peer: str = "onnxruntime", **more: Any) -> Row:
        times = self.milliseconds
        return Row(measure, self.case, self.threads, times["onward"], times[peer], **more)

    def require_agreement(self, tolerance: float = TOLERANCE) -> None:
        for peer, expected in self.outputs.items():
            error = np.abs(self.outputs["onward"] - expected).max() / np.abs(expected).max()
            if not error <= tolerance:
                raise SystemExit(
                    f"{self.case}: {peer} differs by {error:.2g} of the largest output"
                )

    def cosine(self) -> float:
        a, b = (self.outputs[name].astype(float).ravel() for name in ("onward", "onnxruntime"))
        return float(a @ b / np.linalg.norm(a) / np.linalg.norm(b))


def race(case: str, sessions: Mapping[str, Any], inputs: Inputs, settings: Settings) -> Race:
    peaks: list[float] = []
    calls = {name: partial(session.run, None, inputs) for name, session in sessions.items()}
    seconds = timing.interleave(
        calls,
        settings.rounds,
        lambda: peaks.append(_core.peak_flops(settings.threads)),
        settings.seconds,
    )
    profile = _core.Profile()
    sessions["onward"]._session.run(None, inputs, profile)
    flops = sum(event["flops"] for event in profile.events())
    return Race(
        case,
        settings.threads,
        {name: 1000 * value for name, value in seconds.items()},
        {name: call()[0] for name, call in calls.items()},
        flops / seconds["onward"] / statistics.median(peaks),
    )


def fp32(settings: Settings) -> Iterator[Row]:
    for case, path, inputs in settings.workloads(suite.CASES):
        sessions = settings.pair(path)
        sessions["openvino"] = engines.OpenVinoSession(path, settings.threads, inputs)
        result = race(case, sessions, inputs, settings)
        result.require_agreement()
        yield result.row("fp32", share_of_peak=result.share_of_peak)
        yield result.row("openvino", "openvino")


def avx2(settings: Settings) -> Iterator[Row]:
    """onnxruntime cannot be held to AVX2, so here the peer is the time at the AVX2 peak."""
    if "avx2" not in _core.available_isas():
        return
    for case, path, inputs in settings.workloads(suite.CASES):
        with engines.instruction_set("avx2"):
            sessions = {"onward": open_session("onward", path, settings.threads)}
            result = race(case, sessions, inputs, settings)
        result.outputs["onnxruntime"] = open_session("onnxruntime", path, 0).run(None, inputs)[0]
        result.require_agreement()
        result.milliseconds["peak"] = result.milliseconds["onward"] * result.share_of_peak
        yield result.row("avx2", "peak")


def int8(settings: Settings) -> Iterator[Row]:
    from onward._hub import resolve_model

    has_dot_product = _core.isa() not in ("avx512", "avx2", "sse4", "neon", "baseline")
    published = suite.MINILM.replace("model.onnx", "model_quantized.onnx")
    files: dict[suite.Case, Callable[[], Path]] = {
        suite.Case("minilm", 1, 128): partial(resolve_model, published),
        suite.Case("bert", 1, 128): partial(derived.dynamic_int8, "bert"),
        suite.Case("resnet50"): partial(derived.static_int8, "resnet50"),
    }
    for case in filter(settings.wants, files):
        inputs = case.inputs(np.random.default_rng(0))
        result = race(str(case), settings.pair(files[case]()), inputs, settings)
        if not result.cosine() >= INT8_COSINE:
            raise SystemExit(f"{case}: the outputs' cosine is only {result.cosine():.4f}")
        yield result.row("int8" if has_dot_product else "int8 by pairs", cosine=result.cosine())


def bf16(settings: Settings) -> Iterator[Row]:
    if not _core.isa().endswith("bf16"):
        return
    for case, path, inputs in settings.workloads(suite.CASES):
        result = race(case, settings.pair(path, precision="bf16"), inputs, settings)
        yield result.row("bf16", cosine=result.cosine())


def shapes(settings: Settings) -> Iterator[Row]:
    """Time 500 calls with changing shapes on fresh sessions, which take turns every 25 calls."""
    rng = np.random.default_rng(0)
    sizes = rng.permutation(list(itertools.product(range(1, 9), range(4, 129))))[:500]
    calls = [suite.Case("minilm", *size).inputs(rng, padded=True) for size in sizes]
    sessions = settings.pair(suite.model_path("minilm"))
    totals = dict.fromkeys(sessions, 0.0)
    for first in range(0, len(calls), 25):
        for name, session in sessions.items():
            timing.wait_until_idle()
            start = time.perf_counter()
            for inputs in calls[first : first + 25]:
                session.run(None, inputs)
            totals[name] += 1000 * (time.perf_counter() - start)
    yield Row("shapes", "minilm, 500 calls", settings.threads, *totals.values())


def launches(sides: list[tuple[str, Path]], settings: Settings) -> list[list[float]]:
    """Return the median seconds to the first answer, and the peak MiB, of each engine and file."""

    def in_new_process(engine: str, path: Path) -> list[float]:
        command = [sys.executable, *workers.script("launch"), engine, path]
        command.append(str(settings.threads))
        subprocess.check_output(command)  # An idle virtual machine is slow to hand out memory.
        return [float(word) for word in subprocess.check_output(command).split()]

    figures = [[in_new_process(*side) for side in sides] for _ in range(settings.rounds)]
    return np.median(figures, axis=0).T.tolist()


def launch(settings: Settings) -> Iterator[Row]:
    for model in filter(settings.wants, ("minilm", "bert")):
        sides = [(name, suite.model_path(model)) for name in ("onward", "onnxruntime")]
        seconds, mib = launches(sides, settings)
        yield Row("startup", model, settings.threads, *(1000 * s for s in seconds))
        yield Row("memory", model, settings.threads, *mib, unit="MiB")


def dequantized(settings: Settings) -> Iterator[Row]:
    """Here the peer is Onward itself, on the same codes in MatMulNBits."""
    inputs = suite.Case("bert", 1, 128).inputs(np.random.default_rng(0))
    for bits in (4, 8):
        if not settings.wants(case := f"bert int{bits}"):
            continue
        paths = [derived.weights_only("bert", bits, in_blocks=each) for each in (False, True)]
        sessions = [open_session("onward", path, settings.threads) for path in paths]
        result = race(
            case, dict(zip(("onward", "blocks"), sessions, strict=True)), inputs, settings
        )
        result.require_agreement()
        yield result.row("dequantized", "blocks")
        _, mib = launches([("onward", path) for path in paths], replace(settings, rounds=1))
        yield Row("dequantized memory", case, settings.threads, *mib, unit="MiB")


def overhead(settings: Settings) -> Iterator[Row]:
    inputs = {name: np.ones(8, np.float32) for name in "ab"}

    def thousand_calls(session: Any) -> None:
        for _ in range(1000):
            session.run(None, inputs)

    sessions = settings.pair(derived.one_node())
    calls = {name: partial(thousand_calls, session) for name, session in sessions.items()}
    seconds = timing.interleave(calls, settings.rounds)
    yield Row("overhead", "one Add", settings.threads, *(1000 * s for s in seconds.values()), "µs")


def architectures(settings: Settings) -> Iterator[Row]:
    for name in filter(settings.wants, kinds.NAMES):
        path = kinds.model_path(name)
        inputs = suite.example_inputs(name)
        sessions = settings.pair(path)
        sessions["OpenVINO"] = engines.OpenVinoSession(path, settings.threads, inputs)
        result = race(name, sessions, inputs, settings)
        result.require_agreement(RANDOM_WEIGHTS_TOLERANCE)
        peer = min(("onnxruntime", "OpenVINO"), key=result.milliseconds.get)
        measure = "held out" if name in kinds.HELD_OUT else "architectures"
        yield result.row(measure, peer, peer_name=peer, share_of_peak=result.share_of_peak)


def real(settings: Settings) -> Iterator[Row]:
    """Time the models of models/real_*.py. The full tests check that their results agree."""
    for module in sorted(path.stem for path in Path(suite.__file__).parent.glob("real_*.py")):
        for case, (path, inputs) in importlib.import_module(f"models.{module}").cases().items():
            if settings.wants(case):
                yield race(case, settings.pair(path), inputs, settings).row("real")


MEASURES = {
    f.__name__: f
    for f in (
        fp32,
        avx2,
        int8,
        dequantized,
        bf16,
        shapes,
        launch,
        overhead,
        architectures,
        operators,
        many_cores,
        csharp,
        training,
        first_step,
        capacity,
        parallel,
        generation,
        serving,
        safetensors,
        quantization,
        real,
    )
}
