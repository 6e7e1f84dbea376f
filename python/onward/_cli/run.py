"""Run a model once, and show or save its outputs."""

import argparse
import os
import sys
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from onward._cli import flags, sessions
from onward._cli.output import dtype_text, note, plain, print_json, print_table, shape_text
from onward._data.images import IMAGE_SUFFIXES
from onward._data.labels import as_number
from onward._data.preparation import FeaturePreparation, Preparation
from onward._data.texts import TextPreparation
from onward._files import atomic_write
from onward._predictor import Predictor
from onward._timing import timed
from onward.errors import InvalidArgument

_SHOWN = 6


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add(parser, "model")
    parser.add_argument(
        "examples",
        nargs="+",
        default=[],
        metavar="EXAMPLE",
        help="a sentence, a picture's file, or numbers with commas, to print its label",
    ).required = False  # With nargs="*", none could follow a flag.
    flags.add(parser, "--output", "an .npz file")
    sessions.add_arguments(parser)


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


def _examples(given: list[str], preparation: Preparation) -> list[Any]:
    if isinstance(preparation, FeaturePreparation):
        rows = [[as_number(part.strip()) for part in text.split(",")] for text in given]
        if any(None in row for row in rows):
            raise InvalidArgument(f"expected numbers with commas, for {list(preparation.columns)}")
        return rows
    if not isinstance(preparation, TextPreparation):
        return given
    for path in filter(_is_picture, given):
        raise InvalidArgument(f"the model takes texts, and '{path}' is a picture")
    if preparation.takes_pairs and len(given) % 2 != 0:
        raise InvalidArgument("the model takes pairs of texts; give two for each")
    return list(zip(given[::2], given[1::2], strict=True)) if preparation.takes_pairs else given


def _is_picture(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in IMAGE_SUFFIXES and os.path.exists(name)


def _predict(arguments: argparse.Namespace, given: list[str]) -> None:
    if arguments.output or arguments.shape or not all(map(_is_picture, arguments.input)):
        raise InvalidArgument("an example takes the place of -i, --shape and -o; leave those out")
    options = sessions.options_of(arguments)
    predictor = Predictor(arguments.model, options=options, providers=arguments.provider)
    if predictor._interface.guesses_preparation(predictor._preparation):
        note(f"Using {predictor._preparation}")
    examples = _examples(given, predictor._preparation)
    predictions = predictor.predict(examples)
    if arguments.json:
        print_json({"predictions": [vars(each) for each in predictions]})
        return
    for example, each in zip(examples, predictions, strict=True):
        result = " ".join(_row("", each.output)[2 if each.output.size > 1 else 3 :])
        if each.label is not None:
            result = f"{each.label} ({each.probabilities[each.label]:.0%})"
        print(plain(result if len(examples) == 1 else f"{result}: {example}"))


def main(arguments: argparse.Namespace) -> None:
    if given := [*arguments.examples, *filter(_is_picture, arguments.input)]:
        _predict(arguments, given)
        return
    if arguments.output and arguments.output.suffix.lower() != ".npz":
        raise InvalidArgument(f"expected --output to name a .npz file, got '{arguments.output}'")
    workload = sessions.Workload.of(arguments, arguments.output)
    results, run_ms = timed(workload.run)
    names = [port["name"] for port in workload.session.outputs()]
    outputs = dict(zip(names, results, strict=True))
    if arguments.output:
        _save(outputs, arguments.output)
    if arguments.json:
        print_json({"outputs": outputs, "load_ms": workload.load_ms, "run_ms": run_ms})
        return
    print_table(["Output", "Type", "Shape", "Values"], (_row(*item) for item in outputs.items()))
    print(f"\nLoaded in {workload.load_ms:.1f} ms, ran in {run_ms:.2f} ms.")
    if arguments.output:
        print(plain(f"Wrote {arguments.output}."))
