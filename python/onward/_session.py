"""Loading and running a model."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from onward import _config_entries, _core, _pickling, _process
from onward._binding import IOBinding
from onward._config import (
    Providers,
    ProviderSpec,
    apply_stored_options,
    resolve_providers,
    session_config,
)
from onward._options import RunOptions, SessionOptions
from onward._source import Source
from onward._values import OrtValue, contents_of
from onward.errors import InvalidArgument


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
            apply_stored_options(
                options, _core.custom_metadata(source.model).get("ort_config", "{}")
            )
        # Libraries read these two.
        self._model_path = source.model if isinstance(source.model, str) else None
        self._model_bytes = source.model if isinstance(source.model, bytes) else None

        config = self.__load(
            _Origin(
                source,
                options,
                resolve_providers(options, providers or options._providers, provider_options),
            )
        )
        if options.optimized_model_filepath:
            has_data_file = _config_entries.SAVED_DATA_FILE in options._entries
            config.set_memory_limit(options.memory_limit)  # One of its own.
            _core.save_optimized(
                source.model, config, options.optimized_model_filepath, has_data_file
            )

    def __load(self, origin: _Origin) -> _core.SessionConfig:
        config = session_config(origin.options, origin.providers)
        self._session = _core.Session(origin.source.model, config)
        origin.source.note_loaded(self._session.data_files())
        self.__origin = origin
        self.__output_types = [(port["name"], port["type"]) for port in self._session.outputs()]
        self.__profile = _core.Profile() if origin.options.enable_profiling else None
        self.__profile_start = time.time_ns() if origin.options.enable_profiling else 0
        # Libraries read these two.
        self._providers = self._session.providers()
        self._provider_options = {name: dict(origin.providers[name]) for name in self._providers}
        return config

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
            return self._session.run(output_names, input_feed, self.__profile)
        return self.__run(output_names, input_feed, run_options, [])

    def __run(
        self,
        names: Sequence[str] | None,
        inputs: dict[str, Any],
        options: RunOptions | None,
        devices: list[_core.Device | None],
    ) -> list[Any]:
        if options is None:
            return self._session.run(names, inputs, self.__profile, None, -1, "", devices)
        if not isinstance(options, RunOptions):
            raise InvalidArgument(f"expected onward.RunOptions, got a {type(options).__name__}")
        logger = _process.checked_logger(options.log_severity_level, options.logid)
        return self._session.run(names, inputs, self.__profile, options._state, *logger, devices)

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
        from onward import _background

        if not callable(callback):
            raise InvalidArgument(f"expected the callback to be a function, got {callback!r}")
        inputs = _as_dict(input_feed)

        def work() -> None:
            try:
                outputs, message = InferenceSession.run(self, output_names, inputs, run_options), ""
            except Exception as error:
                outputs, message = [], str(error) or type(error).__name__
            callback(outputs, user_data, message)

        _background.submit(work)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """As `run`, with an `OrtValue` for each input and output. The outputs are on the CPU."""
        return self._run_to_devices(output_names, input_dict_ort_values, run_options, [])

    def _run_to_devices(
        self,
        output_names: Sequence[str] | None,
        values: Mapping[str, Any],
        run_options: RunOptions | None,
        devices: list[_core.Device | None],
    ) -> list[OrtValue]:
        inputs = {name: contents_of(value) for name, value in _as_dict(values).items()}
        outputs = self.__run(output_names, inputs, run_options, devices)
        types = dict(self.__output_types)
        names = output_names or [name for name, _ in self.__output_types]
        return [OrtValue(value, types[name]) for name, value in zip(names, outputs, strict=True)]

    def io_binding(self) -> IOBinding:
        """A new, empty `IOBinding`."""
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        """Computes the outputs that `iobinding` names, from its inputs."""
        if not isinstance(iobinding, IOBinding):
            raise InvalidArgument(f"expected an IOBinding, got a {type(iobinding).__name__}")
        iobinding._run(self, run_options)

    def create_ortvalue_from_shape_and_type(
        self,
        shape: Sequence[int],
        element_type: Any,
        device_type: str,
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        """As `OrtValue.ortvalue_from_shape_and_type`."""
        return OrtValue.ortvalue_from_shape_and_type(shape, element_type, device_type, device_id)

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that have no default value."""
        return _node_args(self._session.inputs())

    def get_outputs(self) -> list[NodeArg]:
        """The outputs, in the order in which `run` returns them."""
        return _node_args(self._session.outputs())

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default value, and so may be left out."""
        return _node_args(self._session.inputs(), has_default=True)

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

    def get_session_options(self) -> SessionOptions:
        """A copy of the options that the session was made with."""
        return self.__origin.options._copy()

    def get_providers(self) -> list[str]:
        """The providers that this session uses, in order of preference."""
        return list(self._providers)

    def get_node_placements(self) -> list[NodePlacement]:
        """Of the optimized model's nodes, before each provider fuses its own."""
        return [NodePlacement(*fields) for fields in self._session.placements()]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """The options that each of them was given."""
        return {name: dict(options) for name, options in self._provider_options.items()}

    def set_providers(
        self,
        providers: Sequence[ProviderSpec] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Loads the model again for other providers. Its files must be as they were."""
        source, options = self.__origin.source, self.__origin.options
        wanted = resolve_providers(options, providers, provider_options)
        if list(wanted.items()) != list(self.__origin.providers.items()):
            source.require_unchanged("change the providers")
            self.__load(_Origin(source, options, wanted))

    def get_profiling_start_time_ns(self) -> int:
        """Since the epoch; 0 if the session was made without profiling."""
        return self.__profile_start

    def end_profiling(self) -> str:
        """Stops profiling and writes a Chrome trace. Returns its path, or "" if there is none."""
        if self.__profile is None:
            return ""
        from onward._trace import stamped_path, trace_of, write_trace

        path = stamped_path(self.__origin.options.profile_file_prefix)
        write_trace(trace_of(self.__profile.events()), path)
        self.__profile = None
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
                "providers": self.__origin.providers,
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
        self.__load(
            _Origin(
                Source(fields["model"]),
                options,
                resolve_providers(options, list(fields["providers"].items())),
            )
        )

    # The rest only tune onnxruntime.

    def enable_fallback(self) -> None:
        """Does nothing: a run that fails is never tried again on another provider."""

    def disable_fallback(self) -> None:
        """Does nothing, like `enable_fallback`."""

    def get_tuning_results(self) -> list[Any]:
        """An empty list: kernels are chosen by shape, not by timing."""
        return []

    def set_tuning_results(self, results: Sequence[Any], *, error_on_invalid: bool = False) -> None:
        """Does nothing; see `get_tuning_results`."""

    def set_ep_dynamic_options(self, options: Mapping[str, str]) -> None:
        """Does nothing."""

    def release_captured_graph(self, graph_annotation_id: int = 0) -> None:
        """Does nothing: no provider captures graphs."""
