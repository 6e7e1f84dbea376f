"""Loading and running a model."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from onward import _core, _pickling
from onward._binding import IOBinding
from onward._config import Providers, ProviderSpec, apply_stored_options, session_config
from onward._options import RunOptions, SessionOptions, run_settings
from onward._source import Source
from onward._values import OrtValue, contents_of
from onward.errors import InvalidArgument


@dataclass(frozen=True)
class NodeArg:
    """An input or output, as the model declares it."""

    name: str
    type: str
    """The type is in ONNX's notation, such as "tensor(float)"."""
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


@dataclass(frozen=True)
class NodePlacement:
    """Where a node runs, and why."""

    node: str
    op: str
    provider: str
    reason: str


def _node_args(ports: list[_core.Port], *, has_default: bool = False) -> list[NodeArg]:
    return [
        NodeArg(port["name"], port["type"], port["shape"] or [])
        for port in ports
        if port["has_default"] == has_default
    ]


def _as_dict(input_feed: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(input_feed, Mapping):
        raise InvalidArgument(
            f"expected a dict from input names to arrays, got a {type(input_feed).__name__}"
        )
    return dict(input_feed)


@functools.cache
def _wait_for_async_runs_at_exit() -> None:
    # This is the hook that concurrent.futures uses. Unlike those of `atexit`, it comes before the
    # user's own exit handlers, and is also called when a `multiprocessing` worker ends.
    threading._register_atexit(_core.finish_async_runs)  # type: ignore[attr-defined]


@dataclass
class _Origin:
    """All that a session is made from. The options are a copy, as they were then."""

    source: Source
    options: SessionOptions
    providers: Providers


class InferenceSession:
    """A model, optimized and ready to run. Any number of threads may run it at once.

    It can be subclassed and pickled. A pickle holds the whole model.

    Args:
        path_or_bytes: An ONNX file, or its contents. Runs never read the file.
        sess_options: See `SessionOptions`.
        providers: Names, or (name, options) pairs, in order of preference. One that is not
            available is left out, with a warning that says why. The CPU is always last.
        provider_options: One dict for each of `providers`.
        strict_providers: In place of that of `sess_options`.
        read_config_from_model: Whether to take session options from the model's `ort_config`
            metadata. By default, only if the environment has ORT_LOAD_CONFIG_FROM_MODEL=1.
        hints: onnxruntime's other keywords, such as `disabled_optimizers`. They change nothing.
    """

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Sequence[ProviderSpec] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        strict_providers: bool | None = None,
        read_config_from_model: bool | None = None,
        **hints: Any,
    ) -> None:
        source = Source(path_or_bytes)
        if sess_options is not None and not isinstance(sess_options, SessionOptions):
            raise InvalidArgument(
                f"expected onward.SessionOptions, got a {type(sess_options).__name__}"
            )
        options = SessionOptions() if sess_options is None else sess_options._copy()
        if strict_providers is not None:
            options.strict_providers = strict_providers
        if read_config_from_model is None:
            read_config_from_model = os.environ.get("ORT_LOAD_CONFIG_FROM_MODEL") == "1"
        if read_config_from_model:
            apply_stored_options(options, source.model)
        # Libraries that were written for onnxruntime read these two.
        self._model_path = source.model if isinstance(source.model, str) else None
        self._model_bytes = source.model if isinstance(source.model, bytes) else None

        config = session_config(options, providers or options._providers, provider_options)
        if options.optimized_model_filepath:
            config.set_optimized_model_path(options.optimized_model_filepath)
        self.__load(source, options, config)

    def __load(self, source: Source, options: SessionOptions, config: _core.SessionConfig) -> None:
        self._session = _core.Session(source.model, config)
        source.note_loaded(self._session.data_files())
        self.__origin = _Origin(source, options, config.providers)
        self.__output_types = [(port["name"], port["type"]) for port in self._session.outputs()]
        # Libraries that were written for onnxruntime read these two.
        self._providers = self._session.providers()
        self._provider_options = {
            name: settings for name, settings in config.providers if name in self._providers
        }

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Computes the named outputs, or all of them if `output_names` is None or empty.

        Each input is a numpy array of the model's element type, a nested list or an `OrtValue`. A
        contiguous array is read where it lies, so do not change it from another thread during the
        call. The results are new arrays. Other Python threads run meanwhile, and Ctrl-C works.
        """
        if type(input_feed) is not dict:
            input_feed = _as_dict(input_feed)
        if run_options is None:
            return self._session.run(output_names, input_feed)
        return self._session.run(output_names, input_feed, None, run_settings(run_options))

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Returns at once. Another thread calls `callback(outputs, user_data, error)` in the end.

        `error` is empty, or else `outputs` is. Leave the input arrays unchanged until then.
        """
        if not callable(callback):
            raise InvalidArgument(f"expected the callback to be a function, got {callback!r}")
        inputs, settings = _as_dict(input_feed), run_settings(run_options)
        _wait_for_async_runs_at_exit()
        self._session.run_async(output_names, inputs, callback, user_data, settings)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """Runs with an `OrtValue` for each input and output. The outputs are on the CPU."""
        inputs = {name: contents_of(x) for name, x in _as_dict(input_dict_ort_values).items()}
        outputs = self._session.run(output_names, inputs, None, run_settings(run_options))
        types = dict(self.__output_types)
        names = output_names or [name for name, _ in self.__output_types]
        return [OrtValue(value, types[name]) for name, value in zip(names, outputs, strict=True)]

    def io_binding(self) -> IOBinding:
        """Returns a new, empty `IOBinding`."""
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        """Computes the outputs that `iobinding` names, from its inputs."""
        if not isinstance(iobinding, IOBinding):
            raise InvalidArgument(f"expected an IOBinding, got a {type(iobinding).__name__}")
        iobinding._binding.run(self._session, run_settings(run_options))

    def create_ortvalue_from_shape_and_type(
        self,
        shape: Sequence[int],
        element_type: Any,
        device_type: str,
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        """Does what `OrtValue.ortvalue_from_shape_and_type` does."""
        return OrtValue.ortvalue_from_shape_and_type(shape, element_type, device_type, device_id)

    def get_inputs(self) -> list[NodeArg]:
        """Returns the inputs that have no default value."""
        return _node_args(self._session.inputs())

    def get_outputs(self) -> list[NodeArg]:
        """Returns the outputs, in the order in which `run` returns them."""
        return _node_args(self._session.outputs())

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Returns the inputs that have a default value, and so may be left out."""
        return _node_args(self._session.inputs(), has_default=True)

    def get_modelmeta(self) -> ModelMetadata:
        """Returns what the model says about itself."""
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

    def get_session_options(self) -> SessionOptions:
        """Returns a copy of the options that the session was made with."""
        return self.__origin.options._copy()

    def get_providers(self) -> list[str]:
        """Returns the providers that this session uses, in order of preference."""
        return list(self._providers)

    def get_node_placements(self) -> list[NodePlacement]:
        """Says where each node of the optimized model runs, before providers fuse their nodes."""
        return [NodePlacement(*fields) for fields in self._session.placements()]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """Returns the options that each of this session's providers was given."""
        return {name: dict(options) for name, options in self._provider_options.items()}

    def set_providers(
        self,
        providers: Sequence[ProviderSpec] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Loads the model again for other providers. Its files must be as they were."""
        source, options = self.__origin.source, self.__origin.options
        config = session_config(options, providers, provider_options)
        if config.providers != self.__origin.providers:
            source.require_unchanged("change the providers")
            self.__load(source, options, config)

    def get_profiling_start_time_ns(self) -> int:
        """Says when profiling began, since the epoch, or gives 0 if it was not enabled."""
        return self._session.profiling_start_ns()

    def end_profiling(self) -> str:
        """Stops profiling and writes a Chrome trace. Returns its path, or "" if there is none."""
        if not self._session.is_profiling():
            return ""
        path = _core.stamped_trace_path(str(self.__origin.options.profile_file_prefix))
        self._session.end_profiling(path)
        return path

    def __getstate__(self) -> dict[str, Any]:
        model, files = self.__origin.source.read()
        remade = ("_session", "_providers", "_provider_options", "_model_bytes")
        attributes = {
            name: value
            for name, value in vars(self).items()
            if name not in remade and not name.startswith("_InferenceSession__")
        }
        return _pickling.stamped(
            {
                "model": model,
                "files": files,
                "options": self.__origin.options,
                "providers": dict(self.__origin.providers),
                "attributes": attributes,
            }
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        fields = _pickling.contents(state)
        options = fields["options"]._copy()
        options._files |= {
            name: np.frombuffer(data, np.uint8) for name, data in fields["files"].items()
        }
        vars(self).update(fields["attributes"], _model_bytes=fields["model"])
        config = session_config(options, list(fields["providers"].items()))
        self.__load(Source(fields["model"]), options, config)

    # The rest only tune onnxruntime.

    def enable_fallback(self) -> None:
        """Does nothing: a run that fails is never tried again on another provider."""

    def disable_fallback(self) -> None:
        """Does nothing, like `enable_fallback`."""

    def get_tuning_results(self) -> list[Any]:
        """Returns an empty list, since kernels are chosen by shape and not by timing."""
        return []

    def set_tuning_results(self, results: Sequence[Any], *, error_on_invalid: bool = False) -> None:
        """Does nothing; see `get_tuning_results`."""

    def set_ep_dynamic_options(self, options: Mapping[str, str]) -> None:
        """Does nothing."""

    def release_captured_graph(self, graph_annotation_id: int = 0) -> None:
        """Does nothing: no provider captures graphs."""
