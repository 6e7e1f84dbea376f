"""Loading a model as the flags say."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onward import _core, _destinations
from onward._cli import flags, inputs
from onward._cli.output import note
from onward._config import session_config
from onward._model_folder import find_file, names_a_file
from onward._options import SessionOptions
from onward._timing import timed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags of a command that runs one ONNX file on some inputs."""
    inputs.add_arguments(parser)
    flags.add(flags.add_running(parser), "--optimization")


def model_file(name: str) -> Path:
    """Find the ONNX file that a command was given, and say which it is if there was a choice."""
    path = find_file(name)
    if not names_a_file(name):
        note(f"Using {path.name}")
    return path


def make_config(level: str, providers: Sequence[str] = (), **fields: Any) -> _core.SessionConfig:
    options = SessionOptions(graph_optimization_level=flags.LEVELS[level], **fields)
    return session_config(options, providers)


def options_of(arguments: argparse.Namespace) -> SessionOptions:
    """Make a session's options from the flags that `flags.add_running` adds."""
    return SessionOptions(
        graph_optimization_level=flags.LEVELS[getattr(arguments, "optimization", "all")],
        intra_op_num_threads=arguments.threads,
        precision=arguments.precision,
        strict_providers=arguments.strict_providers,
    )


def config_of(arguments: argparse.Namespace) -> _core.SessionConfig:
    return session_config(options_of(arguments), arguments.provider)


@dataclass
class Workload:
    """A loaded model, with its inputs."""

    session: _core.Session
    feed: dict[str, Any]
    load_ms: float

    @classmethod
    def of(cls, arguments: argparse.Namespace, destination: Path | None = None) -> "Workload":
        """Load the model and its inputs. `destination` is a file that the command will write."""
        path = model_file(arguments.model)
        if destination is not None:
            files = _destinations.input_files(arguments.input)
            _destinations.check([destination], [path, *_destinations.external_data(path), *files])
        session, load_ms = timed(lambda: _core.Session(path, config_of(arguments)))
        return cls(session, inputs.gather(arguments, session.inputs()), load_ms)

    def run(self, profile: _core.Profile | None = None) -> list[Any]:
        return self.session.run(None, self.feed, profile)
