"""Time the benchmark's models on Onward and on onnxruntime, side by side."""

import argparse
import importlib
import json
import platform
import re
import statistics
from dataclasses import asdict, dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import onnxruntime
import onward
import suite
import timing
from onward import _core

Workloads = dict[str, tuple[Path, dict[str, Any]]]
"""By name: a model and its inputs."""

TOLERANCE = 1e-4
"""Of the largest output. A case that disagrees by more is not timed."""


@dataclass
class Result:
    case: str
    threads: int
    onward_ms: float
    onnxruntime_ms: float
    gflop: float
    peak_gflops: float

    @property
    def ratio(self) -> float:
        return self.onnxruntime_ms / self.onward_ms

    def share_of_peak(self, milliseconds: float) -> float:
        return self.gflop / (milliseconds / 1000) / self.peak_gflops


def open_session(engine: ModuleType, path: Path, threads: int) -> Any:
    options = engine.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return engine.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def count_gflop(session: onward.InferenceSession, inputs: dict[str, Any]) -> float:
    """Of convolutions, matrix products and attention, as their definitions count them."""
    profile = _core.Profile()
    session._session.run(None, inputs, profile)
    return sum(event["flops"] for event in profile.events()) / 1e9


def suite_workloads() -> Workloads:
    rng = np.random.default_rng(0)
    return {str(case): (suite.model_path(case.model), case.inputs(rng)) for case in suite.CASES}


def real_workloads() -> Workloads:
    modules = sorted(path.stem for path in Path(__file__).parent.glob("real_*.py"))
    return {k: v for name in modules for k, v in importlib.import_module(name).cases().items()}


def measure(case: str, path: Path, inputs: dict[str, Any], threads: int, rounds: int) -> Result:
    ours, theirs = open_session(onward, path, threads), open_session(onnxruntime, path, threads)
    if case in map(str, suite.CASES):  # The others have their own measures, in the full tests.
        expected = theirs.run(None, inputs)[0]
        error = np.abs(ours.run(None, inputs)[0] - expected).max() / np.abs(expected).max()
        if not error <= TOLERANCE:
            raise SystemExit(f"{case}: the engines disagree by {error:.2g} of the largest output")
    peaks: list[float] = []
    seconds = timing.interleave(
        {"ours": lambda: ours.run(None, inputs), "theirs": lambda: theirs.run(None, inputs)},
        rounds,
        lambda: peaks.append(_core.peak_flops(threads) / 1e9),
    )
    return Result(
        case,
        threads,
        seconds["ours"] * 1000,
        seconds["theirs"] * 1000,
        count_gflop(ours, inputs),
        statistics.median(peaks),
    )


def processor() -> str:
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return name[1] if name else platform.machine()


def report(cases: Workloads, threads: int, rounds: int) -> list[Result]:
    print(f"\n{threads} thread{'s' * (threads > 1):19}  Onward ms  onnxruntime ms   Ratio", end="")
    print("  Peak GFLOP/s  Onward  onnxruntime")
    results = []
    for case, (path, inputs) in cases.items():
        r = measure(case, path, inputs, threads, rounds)
        print(
            f"{r.case:27}{r.onward_ms:11.3f}{r.onnxruntime_ms:16.3f}{r.ratio:7.2f}x"
            f"{r.peak_gflops:14.0f}{r.share_of_peak(r.onward_ms):8.0%}"
            f"{r.share_of_peak(r.onnxruntime_ms):13.0%}",
            flush=True,
        )
        results.append(r)
    ratios = [r.ratio for r in results]
    print(f"Geometric mean {statistics.geometric_mean(ratios):.2f}x, lowest {min(ratios):.2f}x")
    return results


def main() -> None:
    parser = argparse.ArgumentParser("./dev bench", description=__doc__)
    parser.add_argument("cases", nargs="*", help="only the cases whose names hold one of these")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--json", type=Path, metavar="FILE", help="also save the results")
    parser.add_argument("--real", action="store_true", help="time the models of bench/real_*.py")
    arguments = parser.parse_args()
    known = real_workloads() if arguments.real else suite_workloads()
    cases = {k: v for k, v in known.items() if any(part in k for part in arguments.cases or [""])}
    if not cases:
        parser.error(f"no such case; there are: {', '.join(known)}")
    print(f"Onward {onward.__version__} ({_core.isa()}), onnxruntime {onnxruntime.__version__}")
    print(f"{processor()}. The ratio is onnxruntime's median time over Onward's; the last two")
    print("columns are each one's share of the multiply-add peak, measured between the rounds.")
    results = [r for threads in arguments.threads for r in report(cases, threads, arguments.rounds)]
    if arguments.json:
        arguments.json.write_text(json.dumps([asdict(r) for r in results], indent=1))


if __name__ == "__main__":
    main()
