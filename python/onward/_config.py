"""Converting a user's options and providers for the engine."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from onward import _core, _dtypes, _extras, _process
from onward._options import GraphOptimizationLevel, SessionOptions
from onward._providers import lacks_extra
from onward.errors import Fail, InvalidArgument

ProviderSpec = str | tuple[str, Mapping[str, Any]]
Providers = list[tuple[str, dict[str, str]]]
"""Each provider comes with its options, and they are in order of preference."""

PRECISIONS = ("fp32", "bf16")
CACHE_TYPES = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}
"""A KV cache's type is spelt as a precision is, and a config has the name of the tensors' type."""

_MAX_THREADS = 4096


def _provider_list(
    providers: Sequence[ProviderSpec] | None, options: Sequence[Mapping[str, Any]] | None
) -> Providers:
    if isinstance(providers, str):
        raise InvalidArgument(f"expected a list of providers, such as [{providers!r}]")
    providers = providers or []
    if options and len(options) != len(providers):
        raise InvalidArgument(
            f"expected provider_options for each of {len(providers)} providers, got {len(options)}"
        )
    pairs: Providers = []
    for i, provider in enumerate(providers):
        match provider:
            case str(name):
                settings = (options[i] or {}) if options else {}
            case (str(name), Mapping() as settings):
                pass
            case _:
                raise InvalidArgument(f"expected a name or (name, dict), got {provider!r}")
        pairs.append((name, {str(key): str(value) for key, value in settings.items()}))
    return pairs


def _installed(providers: Providers, *, is_strict: bool) -> Providers:
    """Leaves out a provider whose extra is missing, since the engine has never heard of that."""
    missing = {name for name, _ in providers if lacks_extra(name)}
    for name in missing:
        problem, remedy = f"the provider '{name}' is not available", _extras.remedy("webgpu")
        if is_strict:
            raise Fail(f"{problem}; {remedy}")
        warnings.warn(f"{problem}, and is left out; {remedy}", stacklevel=4)
    return [each for each in providers if each[0] not in missing]


def _basic_config(options: SessionOptions, providers: Providers) -> _core.SessionConfig:
    level, threads = options.graph_optimization_level, options.intra_op_num_threads
    if not options.use_per_session_threads:
        threads = _process.global_thread_count()
    if level not in list(GraphOptimizationLevel):
        raise InvalidArgument(f"expected a GraphOptimizationLevel, got {level!r}")
    if not hasattr(threads, "__index__") or not 0 <= threads <= _MAX_THREADS:
        raise InvalidArgument(
            f"expected intra_op_num_threads to be from 0 to {_MAX_THREADS}, got {threads!r}"
        )
    if options.precision not in PRECISIONS:
        raise InvalidArgument(
            f"expected precision to be 'fp32' or 'bf16', got {options.precision!r}"
        )
    return _core.SessionConfig(
        providers,
        min(int(level), GraphOptimizationLevel.ORT_ENABLE_LAYOUT.value),
        int(threads),
        PRECISIONS.index(options.precision),
    )


def session_config(
    options: SessionOptions,
    providers: Sequence[ProviderSpec] | None = None,
    provider_options: Sequence[Mapping[str, Any]] | None = None,
) -> _core.SessionConfig:
    """Checks and converts the options, and has the engine choose among the providers.

    Call it straight from a public function, so that a warning names the user's line.
    """
    wanted = _provider_list(providers, provider_options)
    config = _basic_config(options, _installed(wanted, is_strict=options.strict_providers))
    if options.strict_providers:
        config.set_strict_providers()
    if options.enable_profiling:
        config.enable_profiling()
    limit = options.memory_limit
    if not hasattr(limit, "__index__") or not 0 <= limit < 2**63:
        raise InvalidArgument(f"expected memory_limit to be a number of bytes or 0, got {limit!r}")
    config.set_memory_limit(int(limit))
    config.set_logger(*_process.checked_logger(options.log_severity_level, options.logid))
    config.set_sizes(options._sizes_by_name, options._sizes_by_denotation)
    for key, value in options._entries.items():
        config.set_config_entry(key, value)
    for name, array in options._initializers.items():
        config.add_initializer(name, array, _dtypes.to_number(array.dtype))
    for name, contents in options._files.items():
        config.add_file(name, contents)
    options._add_extensions(config)
    config.resolve()
    return config


def apply_stored_options(options: SessionOptions, model: str | bytes) -> None:
    """Fills in the options that the caller left alone, from the model's `ort_config` metadata."""
    defaults = SessionOptions()
    for name, number in _core.read_stored_options(model).items():
        default = getattr(defaults, name)
        if getattr(options, name) == default:
            setattr(options, name, type(default)(number))
