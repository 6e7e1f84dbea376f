"""What the commands that run a model share."""

import argparse
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onward import _core, _destinations
from onward._cli import inputs
from onward._config import PRECISIONS, session_config
from onward._hub import resolve_model
from onward._options import GraphOptimizationLevel, SessionOptions
from onward._providers import full_name, get_all_providers
from onward._timing import timed

LEVELS = {
    "none": GraphOptimizationLevel.ORT_DISABLE_ALL,
    "basic": GraphOptimizationLevel.ORT_ENABLE_BASIC,
    "extended": GraphOptimizationLevel.ORT_ENABLE_EXTENDED,
    "all": GraphOptimizationLevel.ORT_ENABLE_ALL,
}


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, got '{text}'")
    return int(text)


def byte_count(text: str) -> int:
    """Read a size such as 512M or 1.5GiB. Each unit is 1,024 of the one before."""
    found = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?(?:([KMGT])I?)?B?", text.upper())
    count = int(float(found[1]) * 1024 ** " KMGT".index(found[2] or " ")) if found else 0
    if count == 0:
        raise argparse.ArgumentTypeError(f"expected a size such as 512M or 2G, got '{text}'")
    return count


def add_level_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--optimization", choices=LEVELS, default="all", help="how much (default: all)"
    )


def add_precision_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--precision", choices=PRECISIONS, default="fp32", help="of products (default: fp32)"
    )


def provider(text: str) -> str:
    name = full_name(text)
    if name not in _core.provider_names() and name not in get_all_providers():
        known = ", ".join(get_all_providers())
        raise argparse.ArgumentTypeError(f"expected one of {known}, got '{text}'")
    return name


def add_provider_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--provider",
        type=provider,
        action="append",
        default=[],
        help="such as cuda; may be repeated, in order of preference (default: the CPU's)",
    )
    parser.add_argument(
        "--strict-providers", action="store_true", help="fail rather than fall back to the CPU"
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_arguments(parser)
    add_level_argument(parser)
    add_precision_argument(parser)
    add_provider_arguments(parser)
    parser.add_argument("--threads", type=positive, default=0, help="(default: one for each core)")


def make_config(level: str, providers: Sequence[str] = (), **fields: Any) -> _core.SessionConfig:
    options = SessionOptions(graph_optimization_level=LEVELS[level], **fields)
    return session_config(options, providers)


def options_of(arguments: argparse.Namespace) -> SessionOptions:
    """Make a session's options from the flags that `add_arguments` adds."""
    return SessionOptions(
        graph_optimization_level=LEVELS[arguments.optimization],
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
        path = resolve_model(arguments.model)
        if destination is not None:
            files = _destinations.input_files(arguments.input)
            _destinations.check([destination], [path, *_destinations.external_data(path), *files])
        session, load_ms = timed(lambda: _core.Session(path, config_of(arguments)))
        return cls(session, inputs.gather(arguments, session.inputs()), load_ms)

    def run(self, profile: _core.Profile | None = None) -> list[Any]:
        return self.session.run(None, self.feed, profile)
