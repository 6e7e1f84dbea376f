"""Loading and running a model."""

from __future__ import annotations

import operator
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from onward import _core
from onward._options import ProviderSpec, SessionOptions, session_config
from onward.errors import InvalidArgument


def get_available_providers() -> list[str]:
    """The providers that work on this machine, best first."""
    return _core.available_providers()


def set_seed(seed: int) -> None:
    """Makes the random operators repeat: the same runs after the same seed draw the same numbers.

    A node that has a `seed` attribute keeps to its own sequence.
    """
    _core.set_seed(operator.index(seed) % 2**64)


@dataclass(frozen=True)
class NodeArg:
    """An input or output, as the model declares it."""

    name: str
    type: str
    """Such as "tensor(float)"."""
    shape: list[int | str | None]
    """A name or None stands for a dimension that may vary."""


@dataclass(frozen=True)
class ModelMetadata:
    """What a model says about itself."""

    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


def _node_args(ports: list[_core.Port], *, has_default: bool = False) -> list[NodeArg]:
    return [
        NodeArg(port["name"], port["type"], port["shape"] or [])
        for port in ports
        if port["has_default"] == has_default
    ]


class InferenceSession:
    """A model, optimized and ready to run. Any number of threads may run it at once.

    Args:
        path_or_bytes: An ONNX file, or its contents. The file is not read again once this returns.
        sess_options: See `SessionOptions`.
        providers: Names, or (name, options) pairs, in order of preference. One that is not
            available is left out with a warning. The CPU is always last.
        provider_options: One dict for each of `providers`.
    """

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Sequence[ProviderSpec] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise TypeError(
                f"expected a path or the bytes of a model, got a {type(path_or_bytes).__name__}; "
                "for a ModelProto, pass its SerializeToString()"
            )
        if not isinstance(path_or_bytes, bytes) and "\0" in os.fsdecode(path_or_bytes):
            raise InvalidArgument(
                "the path holds a null character; pass a model's contents as bytes"
            )
        options = SessionOptions() if sess_options is None else sess_options
        config = session_config(options, providers, provider_options)
        self._options = options
        self._session = _core.Session(path_or_bytes, config)
        self._profile = _core.Profile() if options.enable_profiling else None
        self._profile_prefix = options.profile_file_prefix
        if options.optimized_model_filepath:
            _core.save_optimized(path_or_bytes, config, options.optimized_model_filepath, False)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: None = None,
    ) -> list[Any]:
        """Computes the named outputs, or all of them if `output_names` is None or empty.

        Each input is a numpy array of the model's element type, or a nested list. A contiguous
        array is read where it lies, so do not change it from another thread during the call. The
        results are new arrays. Other Python threads run meanwhile.
        """
        if type(input_feed) is not dict:
            if not isinstance(input_feed, Mapping):
                raise InvalidArgument(
                    f"expected a dict from input names to arrays, got a {type(input_feed).__name__}"
                )
            input_feed = dict(input_feed)
        if run_options is not None:
            raise InvalidArgument("run options are not supported; pass None")
        return self._session.run(output_names, input_feed, self._profile)

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that have no default value."""
        return _node_args(self._session.inputs())

    def get_outputs(self) -> list[NodeArg]:
        """The outputs, in the order in which `run` returns them."""
        return _node_args(self._session.outputs())

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default value, and so may be left out."""
        return _node_args(self._session.inputs(), has_default=True)

    def get_providers(self) -> list[str]:
        """The providers that this session uses, in order of preference."""
        return self._session.providers()

    def get_session_options(self) -> SessionOptions:
        """The options that the session was made with."""
        return self._options

    def get_modelmeta(self) -> ModelMetadata:
        """What the model says about itself."""
        about = self._session.metadata()
        return ModelMetadata(
            about["producer_name"],
            about["graph_name"],
            about["graph_description"],
            about["domain"],
            about["description"],
            about["version"],
            about["metadata"],
        )

    def end_profiling(self) -> str:
        """Stops profiling and writes a Chrome trace. Returns its path, or "" if there is none."""
        if self._profile is None:
            return ""
        from onward._trace import write_trace

        seconds, nanoseconds = divmod(time.time_ns(), 10**9)
        stamp = time.strftime("%Y-%m-%d_%H-%M-%S", time.localtime(seconds))
        path = f"{self._profile_prefix}_{stamp}_{nanoseconds:09}.json"
        write_trace(self._profile.events(), path)
        self._profile = None
        return path
