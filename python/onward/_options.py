"""The options of a session."""

import enum
import functools
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from onward import _core
from onward.errors import InvalidArgument

ProviderSpec = str | tuple[str, Mapping[str, Any]]

PRECISIONS = ("fp32", "bf16")

_MAX_THREADS = 4096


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


@dataclass(slots=True, kw_only=True, eq=False)
class SessionOptions:
    """Set these before making the session; later changes do not reach it."""

    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    intra_op_num_threads: int = 0
    """The most threads that one run may use; 0 for as many as the process has cores."""
    precision: str = "fp32"
    """With "bf16", products with weights round their operands to bfloat16, and sum in float32.

    That is up to twice as fast, and keeps two or three digits. On a CPU without the instructions
    there is one warning, and the model runs in float32.
    """
    optimized_model_filepath: str | os.PathLike[str] = ""
    """If set, the optimized model is saved there, as standard ONNX."""
    enable_profiling: bool = False
    """Times every node, until `InferenceSession.end_profiling`."""
    profile_file_prefix: str = "onnxruntime_profile_"

    # These only tune onnxruntime. They are accepted and change nothing.
    inter_op_num_threads: int = 0
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""


def _resolve_providers(
    providers: Sequence[ProviderSpec] | None, options: Sequence[Mapping[str, Any]] | None
) -> list[tuple[str, dict[str, str]]]:
    if isinstance(providers, str):
        raise InvalidArgument(f"expected a list of providers, such as [{providers!r}]")
    providers = providers or []
    if options and len(options) != len(providers):
        raise InvalidArgument(
            f"expected provider_options for each of {len(providers)} providers, got {len(options)}"
        )
    available = _core.available_providers()
    resolved: dict[str, dict[str, str]] = {}
    for i, provider in enumerate(providers):
        match provider:
            case str(name):
                settings = options[i] if options else {}
            case (str(name), Mapping() as settings):
                pass
            case _:
                raise InvalidArgument(f"expected a name or (name, dict), got {provider!r}")
        if name in available:
            resolved.setdefault(name, {str(key): str(value) for key, value in settings.items()})
        else:
            warnings.warn(
                f"the provider {name!r} is not available, and is left out; "
                f"the available ones are {', '.join(available)}",
                stacklevel=4,
            )
    return list(resolved.items())


@functools.cache
def _warn_of_missing_bf16() -> None:
    warnings.warn(
        "precision 'bf16' needs a CPU with bfloat16 instructions (AVX-512 BF16, or Arm's BF16); "
        "models run in fp32 here",
        stacklevel=4,
    )


def session_config(
    options: SessionOptions,
    providers: Sequence[ProviderSpec] | None = None,
    provider_options: Sequence[Mapping[str, Any]] | None = None,
) -> _core.SessionConfig:
    """Checks the options, and turns them into the engine's."""
    if not isinstance(options, SessionOptions):
        raise InvalidArgument(f"expected onward.SessionOptions, got a {type(options).__name__}")
    level, threads = options.graph_optimization_level, options.intra_op_num_threads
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
    config = _core.SessionConfig(
        _resolve_providers(providers, provider_options),
        min(int(level), GraphOptimizationLevel.ORT_ENABLE_LAYOUT.value),
        int(threads),
        PRECISIONS.index(options.precision),
        os.environ.get("ONWARD_DISABLE_RULES", "").replace(",", " ").split(),
    )
    if options.precision == "bf16" and not config.has_bf16():
        _warn_of_missing_bf16()
    return config
