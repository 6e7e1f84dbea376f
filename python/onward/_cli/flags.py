"""Each flag that several commands have is defined here, so that it is the same in all of them."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from onward._cli.flag_values import byte_count, not_negative, positive, provider, setting
from onward._config import CACHE_TYPES, PRECISIONS
from onward._options import GraphOptimizationLevel

Group = argparse._ActionsContainer

LEVELS = {
    "none": GraphOptimizationLevel.ORT_DISABLE_ALL,
    "basic": GraphOptimizationLevel.ORT_ENABLE_BASIC,
    "extended": GraphOptimizationLevel.ORT_ENABLE_EXTENDED,
    "all": GraphOptimizationLevel.ORT_ENABLE_ALL,
}


def _flag(meaning: str, note: str = "", **settings: Any) -> dict[str, Any]:
    return {"meaning": meaning, "note": note, **settings}


def _repeated(meaning: str, note: str = "", **settings: Any) -> dict[str, Any]:
    return _flag(f"{meaning}; may be repeated", note, action="append", **settings)


SHARED = {
    "model": _flag("a file, a folder, or a name on the Hugging Face Hub", metavar="MODEL"),
    "other": _flag(
        "a second model with the same inputs",
        "such as a quantized copy",
        nargs="?",
        metavar="OTHER",
    ),
    "--against": _flag("run on that engine too", choices=["onnxruntime"]),
    "--runs": _flag("how many runs to time", type=positive, metavar="N"),
    "--tolerance": _flag("the largest error to accept", type=not_negative, metavar="X"),
    "--seed": _flag("makes the random numbers repeat", type=int, metavar="N"),
    # These are about inputs and data.
    "--input": _repeated(
        "inputs from a .npy, .npz, .pb or .json file", short="-i", default=[], metavar="[NAME=]FILE"
    ),
    "--shape": _repeated(
        "generate the other inputs, given an input's shape (input_ids=1x128), a named dimension "
        "(batch=4) or the shape of all (1x128)",
        default=[],
        metavar="[NAME=]DIMS",
    ),
    "--column": _repeated(
        "a column that the model reads", "default: those with usual names", metavar="NAME"
    ),
    "--max-length": _flag("cut each example to this length", type=positive, metavar="TOKENS"),
    "--pooling": _flag("how the tokens or pixels become one vector"),
    # These are about results.
    "--output": _flag("where to write the result", short="-o", type=Path, metavar="PATH"),
    "--plot": _flag("draw a .png, .svg or .pdf file", type=Path, metavar="FILE"),
    "--trace": _flag("write a trace in JSON, for Perfetto or Chrome", type=Path, metavar="FILE"),
    "--json": _flag("print JSON, for scripts", action="store_true"),
    # These are about how a model runs.
    "--threads": _flag(
        "how many threads to use",
        "default: one for each core",
        type=positive,
        default=0,
        metavar="N",
    ),
    "--precision": _flag(
        "the type that products are computed in",
        "default: fp32",
        choices=PRECISIONS,
        default="fp32",
    ),
    "--optimization": _flag(
        "how much to optimize the model", "default: all", choices=LEVELS, default="all"
    ),
    "--provider": _repeated(
        "a provider such as cuda, in order of preference",
        "default: cpu",
        type=provider,
        default=[],
        metavar="NAME",
    ),
    "--strict-providers": _flag("fail rather than fall back to the CPU", action="store_true"),
    # These are about language models.
    "--variant": _flag(
        "which of an export's files to load, such as q4 for model_q4.onnx", metavar="NAME"
    ),
    "--quantize": _flag("round the weights of a model in safetensors", choices=("int8", "int4")),
    "--adapter": _flag("a LoRA adapter's folder, or its name on the Hub", metavar="FOLDER"),
    "--cache-type": _flag(
        "the type that the KV cache is kept in",
        "default: what the file declares, or fp16 with --quantize",
        choices=CACHE_TYPES,
    ),
    "--cache-size": _flag(
        "the most memory that the KV cache may take, such as 2G",
        "default: half of what is free",
        type=byte_count,
        metavar="SIZE",
    ),
    "--num-beams": _flag("search with this many beams", type=positive, metavar="N"),
    "--search": _repeated(
        "any search option, such as min_p=0.1", type=setting, default=[], metavar="NAME=JSON"
    ),
}


def add(group: Group, name: str, note: str = "", **own: Any) -> None:
    """Add a shared flag. Its help ends with the `note`, which says what is special here."""
    settings = SHARED[name] | own
    meaning, usual_note, short = (settings.pop(x, "") for x in ("meaning", "note", "short"))
    note = note or usual_note
    names = [short, name] if short else [name]
    group.add_argument(*names, help=f"{meaning} ({note})" if note else meaning, **settings)


def add_providers(group: Group) -> None:
    add(group, "--provider")
    add(group, "--strict-providers")


def add_running(parser: argparse.ArgumentParser, **precision: Any) -> Group:
    """Add the flags of each command that runs a model, and return their group."""
    group = parser.add_argument_group("how the model runs")
    add(group, "--threads")
    add(group, "--precision", **precision)
    add_providers(group)
    return group
