"""What the commands that run a model share."""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from onward import _core
from onward._cli import inputs
from onward._config import PRECISIONS, resolve_providers, session_config
from onward._hub import resolve_model
from onward._options import GraphOptimizationLevel, SessionOptions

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


def add_level_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--optimization", choices=LEVELS, default="all", help="how much (default: all)"
    )


def add_precision_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--precision", choices=PRECISIONS, default="fp32", help="of products (default: fp32)"
    )


def add_provider_argument(parser: argparse.ArgumentParser, flag: str) -> None:
    parser.add_argument(flag, choices=_core.available_providers(), help="(default: the CPU's)")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_arguments(parser)
    add_level_argument(parser)
    add_precision_argument(parser)
    add_provider_argument(parser, "--provider")
    parser.add_argument("--threads", type=positive, default=0, help="(default: one for each core)")


def make_config(
    level: str, provider: str | None = None, threads: int = 0, precision: str = "fp32"
) -> _core.SessionConfig:
    options = SessionOptions(
        graph_optimization_level=LEVELS[level], intra_op_num_threads=threads, precision=precision
    )
    return session_config(options, resolve_providers([provider] if provider else None))


def milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


@dataclass
class Workload:
    """A loaded model, with its inputs."""

    session: _core.Session
    feed: dict[str, Any]
    load_ms: float

    @classmethod
    def of(cls, arguments: argparse.Namespace) -> "Workload":
        path = resolve_model(arguments.model)
        start = time.perf_counter()
        session = _core.Session(
            path,
            make_config(
                arguments.optimization, arguments.provider, arguments.threads, arguments.precision
            ),
        )
        load_ms = (time.perf_counter() - start) * 1000
        return cls(session, inputs.gather(arguments, session.inputs()), load_ms)

    def run(self, profile: _core.Profile | None = None) -> list[Any]:
        return self.session.run(None, self.feed, profile)
