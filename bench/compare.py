"""Measure Onward beside onnxruntime, OpenVINO, PyTorch, onnxruntime-genai, llama.cpp and others."""

import argparse
import json
import platform
import re
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from importlib.metadata import version
from pathlib import Path

import onward
from onward import _core

from harness import report
from harness.rows import Settings
from measures.baseline import baseline
from measures.inference import MEASURES

USUAL = [name for name in MEASURES if name != "real"]
SECTIONS = (
    ["fp32", "avx2", "int8", "dequantized", "bf16", "shapes", "launch", "overhead"],
    ["training", "first_step"],
    *(
        [name]
        for name in (
            "architectures",
            "operators",
            "many_cores",
            "csharp",
            "capacity",
            "parallel",
            "generation",
            "serving",
            "safetensors",
            "quantization",
            "real",
        )
    ),
)
"""The measures of each section of docs/performance.md are recorded together."""


def describe_machine(peers: Sequence[str] = ("onnxruntime", "OpenVINO")) -> str:
    info = Path("/proc/cpuinfo")
    facts = dict(re.findall(r"(?m)^(.*?)\s*: (.*)", info.read_text())) if info.exists() else {}
    processor = facts.get("model name", platform.machine())
    if "cpu family" in facts:
        processor += f" (family {facts['cpu family']}, model {facts['model']})"
    rivals = " and ".join(f"{peer} {version(peer)}" for peer in peers)
    return (
        f"Onward {onward.__version__} ({_core.isa()}), {rivals}, "
        f"on {_core.default_thread_count()} cores of {processor}. "
        f"One core's float32 peak is {_core.peak_flops(1) / 1e9:.0f} GFLOP/s."
    )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("./dev bench", description=__doc__)
    parser.add_argument("cases", nargs="*", help="only the cases whose names hold one of these")
    parser.add_argument(
        "--measures", nargs="+", choices=MEASURES, default=USUAL, help='default: all but "real"'
    )
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--json", type=Path, metavar="FILE", help="also save the rows")
    parser.add_argument("--record", action="store_true", help="update docs/performance.md")
    parser.add_argument(
        "--against",
        type=Path,
        metavar="FOLDER",
        help="compare with another build of Onward instead: the python folder of its checkout",
    )
    arguments = parser.parse_args()
    if arguments.against and (arguments.record or arguments.measures != USUAL):
        parser.error("--against takes neither --record nor --measures")
    if arguments.record and arguments.cases:
        parser.error("--record needs all cases")
    for section in SECTIONS:
        if arguments.record and 0 < len({*section} & {*arguments.measures}) < len(section):
            parser.error(f"--record needs these measures together: {' '.join(section)}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    measures = [MEASURES[name] for name in arguments.measures]
    if arguments.against:
        measures = [partial(baseline, other=arguments.against)]
    machine = describe_machine()
    print(machine)
    rows = []
    for threads in arguments.threads:
        print("\n" + report.header("Peer", f"Threads: {threads}"))
        is_last = threads == arguments.threads[-1]
        settings = Settings(threads, arguments.rounds, arguments.cases, is_last)
        for measure in measures:
            for row in measure(settings):
                print(report.line(row), flush=True)
                rows.append(row)
    if not rows:
        raise SystemExit("no case has such a name; see bench/models and bench/sweep")
    if not arguments.cases and not arguments.against:
        print("\n" + report.markdown(report.summary(rows)))
    if arguments.json:
        arguments.json.write_text(json.dumps([asdict(row) for row in rows], indent=1))
    if arguments.record:
        report.record(rows, machine)


if __name__ == "__main__":
    main()
