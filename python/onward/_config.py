"""From a user's options and providers to the engine's."""

import functools
import json
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from onward import _config_entries, _core, _dtypes, _process
from onward._options import ExecutionMode, GraphOptimizationLevel, SessionOptions
from onward._providers import CPU, status_of
from onward.errors import Fail, InvalidArgument, InvalidGraph

ProviderSpec = str | tuple[str, Mapping[str, Any]]
Providers = dict[str, dict[str, str]]
"""With their options, in order of preference."""

PRECISIONS = ("fp32", "bf16")

_MAX_THREADS = 4096
_INFO = 1


def resolve_providers(
    session_options: SessionOptions,
    providers: Sequence[ProviderSpec] | None,
    options: Sequence[Mapping[str, Any]] | None = None,
) -> Providers:
    """One that is not available is left out with a warning, unless the options are strict."""
    if isinstance(providers, str):
        raise InvalidArgument(f"expected a list of providers, such as [{providers!r}]")
    providers = providers or []
    if options and len(options) != len(providers):
        raise InvalidArgument(
            f"expected provider_options for each of {len(providers)} providers, got {len(options)}"
        )
    resolved: Providers = {}
    for i, provider in enumerate(providers):
        match provider:
            case str(name):
                settings = (options[i] or {}) if options else {}
            case (str(name), Mapping() as settings):
                pass
            case _:
                raise InvalidArgument(f"expected a name or (name, dict), got {provider!r}")
        if (status := status_of(name)).available:
            resolved.setdefault(name, {str(key): str(value) for key, value in settings.items()})
            continue
        why = f"{status.reason}; {status.remedy}"
        if _is_strict(session_options):
            raise Fail(f"the provider {name!r} is not available: {why}")
        warnings.warn(
            f"the provider {name!r} is not available, and is left out: {why}", stacklevel=3
        )
    resolved.setdefault(CPU, {})
    return resolved


def _is_strict(options: SessionOptions) -> bool:
    return bool(options.strict_providers) or _config_entries.is_set(
        options._entries, _config_entries.NO_FALLBACK
    )


@functools.cache
def _warn_of_missing_bf16() -> None:
    warnings.warn(
        "precision 'bf16' needs a CPU with bfloat16 instructions (AVX-512 BF16, or Arm's BF16); "
        "models run in fp32 here",
        stacklevel=5,
    )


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
        list(providers.items()),
        min(int(level), GraphOptimizationLevel.ORT_ENABLE_LAYOUT.value),
        int(threads),
        PRECISIONS.index(
            "bf16" if _config_entries.asks_for_bf16(options._entries) else options.precision
        ),
        os.environ.get("ONWARD_DISABLE_RULES", "").replace(",", " ").split(),
    )


def session_config(
    options: SessionOptions, providers: Providers | None = None
) -> _core.SessionConfig:
    """Checks the options, and turns them into the engine's."""
    config = _basic_config(options, providers or {})
    if not config.has_precision():
        _warn_of_missing_bf16()
    if _is_strict(options):
        config.set_strict_providers()
    if _config_entries.is_set(options._entries, _config_entries.FLUSH_SUBNORMALS):
        config.set_flushes_subnormals()
    if _config_entries.is_set(options._entries, _config_entries.APPROXIMATE_GELU):
        config.set_approximates_gelu()
    limit = options.memory_limit
    if not hasattr(limit, "__index__") or not 0 <= limit < 2**63:
        raise InvalidArgument(f"expected memory_limit to be a number of bytes or 0, got {limit!r}")
    config.set_memory_limit(int(limit))
    config.set_logger(*_process.checked_logger(options.log_severity_level, options.logid))
    config.set_sizes(options._sizes_by_name, options._sizes_by_denotation)
    if folder := options._entries.get(_config_entries.DATA_FOLDER):
        config.set_data_folder(folder)
    for name, array in options._initializers.items():
        config.add_initializer(name, array, _dtypes.to_number(array.dtype))
    for name, contents in options._files.items():
        config.add_file(name, contents)
    options._add_extensions(config)
    for key in options._entries.keys() - _config_entries.HONOURED:
        _core.log(config, _INFO, f"the config entry {key!r} changes nothing in Onward")
    return config


def apply_stored_options(options: SessionOptions, text: str) -> None:
    """Takes them from a model's `ort_config` metadata. Those that the caller has set come first."""
    meanings: dict[str, Any] = {
        "intra_op_num_threads": int,
        "inter_op_num_threads": int,
        "execution_mode": ExecutionMode,
        "graph_optimization_level": GraphOptimizationLevel,
        "enable_profiling": bool,
    }
    defaults = SessionOptions()
    try:
        for name, value in json.loads(text).get("session_options", {}).items():
            if name not in meanings:
                warnings.warn(
                    f"the model's ort_config has an unknown option {name!r}", stacklevel=3
                )
            elif not isinstance(value, int):
                raise ValueError(f"expected {name} to be a whole number, got {value!r}")
            elif getattr(options, name) == getattr(defaults, name):
                setattr(options, name, meanings[name](value))
    except (ValueError, AttributeError, RecursionError) as error:
        raise InvalidGraph(
            f"the model's ort_config is not a JSON object of session options ({error}); mend it, "
            "or pass read_config_from_model=False"
        ) from None
