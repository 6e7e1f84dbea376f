"""Run a model once, and show or save its outputs."""

import argparse
import sys
import time
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from onward._cli import common
from onward._cli.output import dtype_text, print_json, print_table, shape_text
from onward._files import atomic_write
from onward.errors import InvalidArgument

_SHOWN = 6


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_arguments(parser)
    parser.add_argument("-o", "--output", type=Path, metavar="FILE.npz", help="save the outputs")


def _save(outputs: dict[str, Any], path: Path) -> None:
    # numpy.savez takes names as keyword arguments, and would mistake some for its own.
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, value in outputs.items():
            if not isinstance(value, np.ndarray) or value.dtype.isbuiltin == 2:
                raise InvalidArgument(f".npz cannot hold the type of '{name}'; use --json")
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.save(entry, value.astype(str) if value.dtype.kind == "O" else value)


def _row(name: str, value: Any) -> list[str]:
    if not isinstance(value, np.ndarray):
        with np.printoptions(threshold=_SHOWN, linewidth=sys.maxsize):
            return [name, type(value).__name__, "", " ".join(repr(value).split())[:120]]
    items = value.flat[:_SHOWN].tolist()
    shown = [f"{item:.6g}" if isinstance(item, float) else repr(item) for item in items]
    more = ["..."] if value.size > _SHOWN else []
    return [name, dtype_text(value), shape_text(value.shape), ", ".join(shown + more)]


def main(arguments: argparse.Namespace) -> None:
    if arguments.output and arguments.output.suffix.lower() != ".npz":
        raise InvalidArgument(f"expected --output to name a .npz file, got '{arguments.output}'")
    workload = common.Workload.of(arguments, arguments.output)
    start = time.perf_counter()
    results = workload.run()
    run_ms = (time.perf_counter() - start) * 1000
    names = [port["name"] for port in workload.session.outputs()]
    outputs = dict(zip(names, results, strict=True))
    if arguments.output:
        _save(outputs, arguments.output)
    if arguments.json:
        print_json({"outputs": outputs, "load_ms": workload.load_ms, "run_ms": run_ms})
        return
    print_table(["Output", "Type", "Shape", "Values"], (_row(*item) for item in outputs.items()))
    print(f"\nLoaded in {workload.load_ms:.1f} ms, ran in {run_ms:.2f} ms.")
