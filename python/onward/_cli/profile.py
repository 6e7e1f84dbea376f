"""Show where a model spends its time."""

from __future__ import annotations

import argparse
from collections import defaultdict
from typing import Any

from onward import _core
from onward._cli import flags, sessions
from onward._cli.output import note, print_json, print_table, shape_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add(parser, "model")
    flags.add(parser, "--runs", "default: 10", default=10)
    parser.add_argument(
        "--by",
        choices=["operator", "shape", "node"],
        default="operator",
        help="give a row to each operator, operator and output shape, or node (default: operator)",
    )
    flags.add(parser, "--trace")
    sessions.add_arguments(parser)


def _rows(events: list[_core.Event], by: str, runs: int) -> list[dict[str, Any]]:
    groups: dict[tuple[str, str], list[_core.Event]] = defaultdict(list)
    for event in events:
        detail = {"operator": "", "shape": shape_text(event["shape"]), "node": event["node"]}[by]
        groups[event["op"], detail].append(event)
    total = sum(event["duration_us"] for event in events)
    rows: list[dict[str, Any]] = []
    for (op, detail), group in groups.items():
        time = sum(event["duration_us"] for event in group)
        flops = sum(event["flops"] for event in group)
        rows.append(
            {
                by: detail,
                "operator": op,
                "calls": round(len(group) / runs),
                "ms": time / runs / 1000,
                "share": time / total if total else 0.0,
                "gflops": flops / time / 1000 if flops and time else None,
            }
        )
    return sorted(rows, key=lambda row: -row["ms"])


def main(arguments: argparse.Namespace) -> None:
    workload = sessions.Workload.of(arguments, arguments.trace)
    workload.run()
    profile = _core.Profile()
    for _ in range(arguments.runs):
        workload.run(profile)
    events = profile.events()
    if arguments.trace:
        _core.write_trace(profile.trace(), arguments.trace)
        note(f"Wrote {arguments.trace}. Open it in Perfetto or chrome://tracing.")
    rows = _rows(events, arguments.by, arguments.runs)
    total_ms = sum(row["ms"] for row in rows)
    if arguments.json:
        print_json({"runs": arguments.runs, "total_ms": total_ms, "rows": rows})
        return
    keys = list(dict.fromkeys(["operator", arguments.by]))
    print_table(
        [*(key.capitalize() for key in keys), ">Calls", ">ms", ">Share", ">GFLOP/s"],
        (
            [
                *(row[key] for key in keys),
                row["calls"],
                f"{row['ms']:.3f}",
                f"{row['share']:.1%}",
                f"{row['gflops']:.1f}" if row["gflops"] else "",
            ]
            for row in rows
        ),
    )
    print(f"\n{total_ms:.3f} ms in all, as the mean of {arguments.runs} runs.")
