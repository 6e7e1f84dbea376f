"""The options of a session."""

from __future__ import annotations

import dataclasses
import enum
import operator
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onward import _core, _dtypes, _pickling, _process
from onward._checks import require_text
from onward._ep_devices import OrtEpDevice
from onward._values import OrtValue
from onward.errors import InvalidArgument, NotFound


class GraphOptimizationLevel(enum.IntEnum):
    """How much a model is rewritten as it loads. Each level includes those before it."""

    ORT_DISABLE_ALL = 0
    """Runs the nodes as the file has them."""
    ORT_ENABLE_BASIC = 1
    """Folds constants, and removes needless and repeated nodes."""
    ORT_ENABLE_EXTENDED = 2
    """Fuses norms, activations, attention, and what follows a convolution or matrix product."""
    ORT_ENABLE_LAYOUT = 3
    """Keeps tensors in the provider's layout from node to node."""
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """Changes nothing: nodes run one at a time, each on all of the session's threads."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    """Changes nothing: nodes run in the order of the file."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def _size(name: str, size: int) -> int:
    require_text(name=name)
    if not hasattr(size, "__index__") or not 0 <= size < 2**63:
        raise InvalidArgument(f"expected the size of {name!r} to be 0 or more, got {size!r}")
    return operator.index(size)


@dataclass(slots=True, kw_only=True, eq=False)
class SessionOptions:
    """Set these before making the session; later changes do not reach it."""

    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    intra_op_num_threads: int = 0
    """The most threads that one run may use. With 0, it is the number of cores."""
    use_per_session_threads: bool = True
    """If False, `set_global_thread_pool_sizes` gives that number instead."""
    precision: str = "fp32"
    """With "bf16", products with weights round their operands to bfloat16, and sum in float32.

    That is up to twice as fast, and keeps two or three digits. On a CPU without the instructions
    there is one warning, and the model runs in float32.
    """
    strict_providers: bool = False
    """Makes it an error if a provider is not available, or a node falls back to the CPU.

    Shape arithmetic and control flow are always the host's, and do not count.
    """
    memory_limit: int = 0
    """The most bytes that the session's tensors take on the host. With 0, there is no limit.

    That counts its weights and all its runs together, but not the outputs that it has returned. A
    load or a run that needs more raises `errors.Fail`, and the session stays usable.
    """
    optimized_model_filepath: str | os.PathLike[str] = ""
    """If set, the optimized model is saved there, as standard ONNX."""
    enable_profiling: bool = False
    """Times every node, until `InferenceSession.end_profiling`."""
    profile_file_prefix: str = "onnxruntime_profile_"
    log_severity_level: int = -1
    """The least severity to log, from 0 (verbose) to 4 (fatal), or -1 for the default."""
    logid: str = ""
    """This text goes with each of the session's messages."""

    # These only tune onnxruntime. They are accepted and change nothing.
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    log_verbosity_level: int = 0

    # The names and contents of all fields are the format of a pickle.
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _providers: list[tuple[str, dict[str, str]]] = field(
        default_factory=list, init=False, repr=False
    )
    _sizes_by_name: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _sizes_by_denotation: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _initializers: dict[str, NDArray[Any]] = field(default_factory=dict, init=False, repr=False)
    _files: dict[str, NDArray[np.uint8]] = field(default_factory=dict, init=False, repr=False)
    _operators: list[tuple[str, str, Callable[..., Any], list[int], bool]] = field(
        default_factory=list, init=False, repr=False
    )
    _libraries: list[str] = field(default_factory=list, init=False, repr=False)
    _rewrites: list[tuple[str, str]] = field(default_factory=list, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        """Sets one of onnxruntime's entries. Unless it is a hint, it is honoured or refused."""
        require_text(key=key, value=value)
        _core.check_config_entry(key, value)
        self._entries[key] = value

    def get_session_config_entry(self, key: str, /) -> str:
        """Returns what `add_session_config_entry` set."""
        if key not in self._entries:
            raise NotFound(f"the config entry {key!r} has not been set")
        return self._entries[key]

    def add_provider(self, name: str, options: Mapping[str, Any], /) -> None:
        """Adds to the providers of a session that is given none of its own."""
        require_text(name=name)
        self._providers.append((name, {str(key): str(value) for key, value in options.items()}))

    def add_provider_for_devices(
        self, devices: Sequence[OrtEpDevice], options: Mapping[str, Any], /
    ) -> None:
        """Adds the provider that these devices of `get_ep_devices` share, to run on them."""
        if not all(isinstance(each, OrtEpDevice) for each in devices):
            raise InvalidArgument(f"expected devices from get_ep_devices, got {devices!r}")
        own = {str(key): str(value) for key, value in options.items()}
        self.add_provider(*_core.provider_for_devices([each._address for each in devices], own))

    def has_providers(self) -> bool:
        """Says whether `add_provider` has been called."""
        return bool(self._providers)

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        """Fixes each dynamic dimension of this name. A run with another size is then refused."""
        self._sizes_by_name[name] = _size(name, size)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int, /) -> None:
        """Fixes each dynamic dimension that the file marks as, say, "DATA_BATCH"."""
        self._sizes_by_denotation[str(denotation).upper()] = _size(denotation, size)

    def add_initializer(self, name: str, value: OrtValue | NDArray[Any], /) -> None:
        """Replaces an initializer by a tensor of its type and shape, which each session copies."""
        require_text(name=name)
        array = value.numpy() if isinstance(value, OrtValue) else value
        self._initializers[name] = OrtValue.ortvalue_from_numpy(array).numpy()

    def add_external_initializers(
        self, names: Sequence[str], values: Sequence[OrtValue | NDArray[Any]], /
    ) -> None:
        """Replaces several initializers, whose external data files then need not exist."""
        if len(names) != len(values):
            raise InvalidArgument(
                f"expected a value for each of {len(names)} names, got {len(values)}"
            )
        for name, value in zip(names, values, strict=True):
            self.add_initializer(name, value)

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int], /
    ) -> None:
        """Gives the contents of external data files, by the names that the model uses for them."""
        if not len(names) == len(buffers) == len(lengths):
            raise InvalidArgument("expected as many buffers and lengths as names")
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            contents = np.frombuffer(buffer, np.uint8)
            if _size(name, length) > contents.size:
                raise InvalidArgument(f"expected {length} bytes for {name!r}, got {contents.size}")
            self._files[name] = contents[:length]

    def register_operator(
        self,
        domain: str,
        name: str,
        function: Callable[..., Any],
        *,
        output_types: Sequence[Any] = (),
        keeps_shape: bool = False,
    ) -> None:
        """Makes a Python function an operator. It holds the GIL while it runs.

        Args:
            domain: Such as "com.example".
            name: The nodes' `op_type`.
            function: Gets the inputs as read-only arrays (None where left out), and the attributes
                as keywords. It returns an array, or a tuple of them.
            output_types: A numpy type for each output. None, like an empty list, means the type of
                the first input.
            keeps_shape: Whether each output has the first input's shape. That lets the nodes after
                it be optimized.
        """
        require_text(domain=domain, name=name)
        if not callable(function):
            raise InvalidArgument(f"expected a function for {name!r}, got {function!r}")
        types = [0 if each is None else _dtypes.to_number(each) for each in output_types]
        self._extend("_operators", (domain, name, function, types, bool(keeps_shape)))

    def register_custom_ops_library(self, path: str | os.PathLike[str], /) -> None:
        """Loads the operators of a library built with onward/operator.h, or for onnxruntime."""
        self._extend("_libraries", os.path.abspath(path))

    def register_rewrite(self, pattern: str, replacement: str) -> None:
        """Replaces each match of a pattern in the file, before anything else is done to the model.

        For example, `register_rewrite("Mul(x, Sigmoid(x))", "com.example.Swish(x)")`.
        """
        require_text(pattern=pattern, replacement=replacement)
        self._extend("_rewrites", (pattern, replacement))

    def _extend(self, name: str, item: object) -> None:
        """Adds an extension, once the engine has accepted it, so that an error shows its cause."""
        trial = self._copy()
        getattr(trial, name).append(item)
        trial._add_extensions(_core.SessionConfig([], 0, 0, 0))
        getattr(self, name).append(item)

    def _add_extensions(self, config: _core.SessionConfig) -> None:
        for definition in self._operators:
            config.add_operator(*definition)
        for path in self._libraries:
            config.add_operator_library(path)
        for rewrite in self._rewrites:
            config.add_rewrite(*rewrite)

    def _fields(self) -> dict[str, Any]:
        values = {
            each.name: getattr(self, each.name) for each in dataclasses.fields(SessionOptions)
        }
        return {k: v.copy() if isinstance(v, dict | list) else v for k, v in values.items()}

    def _copy(self) -> SessionOptions:
        copy = SessionOptions()
        for name, value in self._fields().items():
            setattr(copy, name, value)
        return copy

    def __getstate__(self) -> dict[str, Any]:
        return _pickling.stamped(self._fields())

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in (SessionOptions()._fields() | _pickling.contents(state)).items():
            setattr(self, name, value)


class RunOptions:
    """The options of a run. Several runs may share one."""

    __slots__ = (
        "_entries",
        "_state",
        "log_severity_level",
        "log_verbosity_level",
        "logid",
        "only_execute_path_to_fetches",
    )

    def __init__(self) -> None:
        self.log_severity_level = -1
        """The least severity to log, from 0 (verbose) to 4 (fatal), or -1 for the session's."""
        self.logid = ""
        """This text goes with the run's messages, in place of the session's."""
        # These two change nothing.
        self.log_verbosity_level = 0
        self.only_execute_path_to_fetches = False
        self._entries: dict[str, str] = {}
        self._state = _core.RunState()

    @property
    def terminate(self) -> bool:
        """While this is set, runs with these options raise `errors.Fail`, also those in flight."""
        return self._state.terminate

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._state.terminate = bool(value)

    def add_run_config_entry(self, key: str, value: str, /) -> None:
        """Sets one of onnxruntime's entries. They only tune it, and change nothing here."""
        require_text(key=key, value=value)
        self._entries[key] = value

    def get_run_config_entry(self, key: str, /) -> str:
        """Returns what `add_run_config_entry` set."""
        if key not in self._entries:
            raise NotFound(f"the config entry {key!r} has not been set")
        return self._entries[key]


def run_settings(options: RunOptions | None) -> tuple[_core.RunState, int, str] | None:
    """Checks a run's options, and converts them for the engine."""
    if options is None:
        return None
    if not isinstance(options, RunOptions):
        raise InvalidArgument(f"expected onward.RunOptions, got a {type(options).__name__}")
    return options._state, *_process.checked_logger(options.log_severity_level, options.logid)
