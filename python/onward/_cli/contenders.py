"""What `bench` and `compare` put side by side: a second file, onnxruntime, or both."""

from __future__ import annotations

import argparse
import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onward import _core
from onward._arrays import numpy_dtype
from onward._cli import flags, sessions
from onward._data.array_files import Values
from onward._providers import CPU
from onward._timing import timed
from onward.errors import Fail, InvalidArgument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name in ("model", "other", "--against"):
        flags.add(parser, name)


@dataclass
class ModelFile:
    name: str
    """The name that the user gave."""
    path: Path


def files_of(arguments: argparse.Namespace) -> list[ModelFile]:
    if arguments.against:
        _import_onnxruntime()  # If that fails, it does so before any download.
    names = [name for name in (arguments.model, arguments.other) if name is not None]
    return [ModelFile(name, sessions.model_file(name)) for name in names]


@dataclass
class Contender:
    """A model that an engine has loaded."""

    file: ModelFile
    engine: str
    load_ms: float
    inputs: list[_core.Port]
    output_names: list[str]
    run: Callable[[Values], Sequence[Any]]

    def adapt(self, feed: Values) -> Values:
        """Convert floats to the types that this model takes, since a float16 copy has others."""
        types = {port["name"]: port["dtype"] for port in self.inputs}
        adapted = dict(feed)
        for name, value in feed.items():
            if name not in types:
                raise InvalidArgument(
                    f"'{self.file.name}' has no input '{name}'; both models need the same inputs"
                )
            wanted = types[name]
            if "float" in wanted and hasattr(value, "dtype") and "float" in value.dtype.name:
                adapted[name] = value.astype(numpy_dtype(wanted), copy=False)
        return adapted


def on_onward(file: ModelFile, config: _core.SessionConfig) -> tuple[Contender, _core.Session]:
    session, load_ms = timed(lambda: _core.Session(file.path, config))
    contender = Contender(
        file,
        "Onward",
        load_ms,
        session.inputs(),
        [port["name"] for port in session.outputs()],
        lambda feed: session.run(None, feed, None),
    )
    return contender, session


def _import_onnxruntime() -> Any:
    try:
        module = importlib.import_module("onnxruntime")
    except ModuleNotFoundError as error:
        raise Fail(
            "--against needs onnxruntime; install it with: pip install onnxruntime"
        ) from error
    if hasattr(module, "__onward__"):
        raise Fail("`onnxruntime` is Onward in this process; run this outside `onward exec`")
    return module


def on_onnxruntime(
    file: ModelFile, level: str, providers: Sequence[str], threads: int
) -> Contender:
    """Load a model on onnxruntime, which must have the first of the providers."""
    onnxruntime = _import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.graph_optimization_level = getattr(
        onnxruntime.GraphOptimizationLevel, flags.LEVELS[level].name
    )

    def attempt(verb: str, work: Callable[[], Any]) -> Any:
        try:
            return work()
        except Exception as error:  # Its exceptions have no base of their own.
            raise Fail(f"onnxruntime cannot {verb} '{file.name}': {error}") from error

    wanted = list(providers) or [CPU]
    session, load_ms = attempt(
        "load", lambda: timed(lambda: onnxruntime.InferenceSession(file.path, options, wanted))
    )
    if wanted[0] not in session.get_providers():
        raise Fail(f"this onnxruntime cannot use {wanted[0]}; install a build that has it")
    return Contender(
        file,
        f"onnxruntime {onnxruntime.__version__}",
        load_ms,
        _core.summarize(file.path)["inputs"],
        [port.name for port in session.get_outputs()],
        lambda feed: attempt("run", lambda: session.run(None, feed)),
    )
