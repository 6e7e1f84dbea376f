"""Gathering a model's inputs: from files, or generated from shapes."""

from __future__ import annotations

import argparse
import functools
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from onward import _core
from onward._arrays import as_array, numpy_dtype
from onward._cli import flags
from onward._cli.output import note, shape_text
from onward._data.array_files import Values, read_values
from onward._data.dynamic_sizes import Sizes, generate
from onward.errors import InvalidArgument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the inputs, which are generated if you give none")
    flags.add(group, "--input")
    flags.add(group, "--shape")
    flags.add(group, "--seed", "those of generated inputs; default: 0", default=0)


def _listing(names: Collection[str]) -> str:
    return ", ".join(f"'{name}'" for name in names) or "none"


def _read_files(specs: list[str], ports: dict[str, _core.Port]) -> Values:
    feed: Values = {}
    read = functools.cache(read_values)  # A pipe that is named twice can be read only once.
    for spec in specs:
        name = max((name for name in ports if spec.startswith(name + "=")), key=len, default="")
        if not name and "=" in spec and not Path(spec).exists():
            raise InvalidArgument(
                f"the model has no input '{spec.partition('=')[0]}'; expected {_listing(ports)}"
            )
        path = Path(spec.removeprefix(name + "=") if name else spec).expanduser()
        values = read(path)
        if name:
            if name not in values and len(values) != 1:
                raise InvalidArgument(f"'{path}' has no '{name}', only {_listing(values)}")
            values = {name: values[name] if name in values else next(iter(values.values()))}
        for key, value in values.items():
            target = key or _only_input(ports, path)
            if target in feed:
                raise InvalidArgument(f"the input '{target}' is given twice")
            if target not in ports:
                raise InvalidArgument(
                    f"the model has no input '{target}', which '{path}' names; "
                    f"expected {_listing(ports)}"
                )
            feed[target] = _typed(value, ports[target], path)
    return feed


def _only_input(ports: dict[str, _core.Port], path: Path) -> str:
    required = [name for name, port in ports.items() if not port["has_default"]]
    if len(required) != 1:
        raise InvalidArgument(
            f"say which input '{path}' is for, as in --input NAME={path}; "
            f"the model has {_listing(required)}"
        )
    return required[0]


def _typed(value: Any, port: _core.Port, path: Path) -> Any:
    if isinstance(value, np.ndarray) and value.dtype == object and value.size == 0:
        return value.astype(numpy_dtype(port["dtype"]))
    if isinstance(value, np.ndarray) or not port["type"].startswith("tensor"):
        return value
    try:
        return as_array(value, numpy_dtype(port["dtype"]))
    except ValueError as error:
        raise InvalidArgument(f"'{port['name']}' in '{path}': {error}") from error


def _parse_shapes(specs: list[str], names: Collection[str]) -> dict[str, list[int]]:
    """Map the name of each input or dimension to its shape. A shape for all inputs is under ""."""
    shapes = {}
    for spec in specs:
        name, _, dims = spec.rpartition("=")
        parts = re.split(r"\s*[x\u00d7,]\s*", dims.strip("[]() "))
        if not all(part.isdecimal() for part in parts):
            raise InvalidArgument(f"expected a shape such as 1x3x224x224, got '{dims}'")
        if name and name not in names:
            raise InvalidArgument(
                f"the model has no input or dimension '{name}'; expected {_listing(names)}"
            )
        shapes[name] = [int(part) for part in parts]
    return shapes


def _generate_missing(
    arguments: argparse.Namespace, ports: dict[str, _core.Port], feed: Values
) -> None:
    dim_names = [d for port in ports.values() for d in port["shape"] or [] if isinstance(d, str)]
    shapes = _parse_shapes(arguments.shape, dict.fromkeys([*ports, *dim_names]))
    named = {name: shapes[name] for name in set(shapes) & set(dim_names) - set(ports)}
    for name, numbers in named.items():
        if len(numbers) != 1:
            raise InvalidArgument(f"expected one number for the dimension '{name}'")
    missing = [
        port
        for name, port in ports.items()
        if name not in feed
        and (name in shapes or not (port["has_default"] or port["type"].startswith("optional")))
    ]
    known = {name: list(value.shape) for name, value in feed.items() if hasattr(value, "shape")}
    for name in (port["name"] for port in missing):
        if name in shapes or "" in shapes:
            known[name] = shapes[name if name in shapes else ""]
    sizes = Sizes(ports, known, {name: numbers[0] for name, numbers in named.items()})

    rng = np.random.default_rng(abs(arguments.seed))
    for port in missing:
        shape = sizes.shape_of(port)
        feed[port["name"]] = generate(port, shape, sizes.fill_of(port), rng)
        note(f"Generated '{port['name']}': {port['dtype']} {shape_text(shape)}")
    if sizes.guesses:
        guesses = ", ".join(f"{role} {size}" for role, size in sizes.guesses.items())
        note(f"Chose sizes that the model leaves open: {guesses}; set others with --shape")


def gather(arguments: argparse.Namespace, inputs: list[_core.Port]) -> Values:
    ports = {port["name"]: port for port in inputs}
    feed = _read_files(arguments.input, ports)
    # If the user gave real inputs, one that they forgot must not be made up silently.
    if arguments.shape or not arguments.input:
        _generate_missing(arguments, ports, feed)
    return feed
