"""Onward runs ONNX models. Its API is onnxruntime's: `import onward as ort`."""

from onward import _binaries, _core, compat, errors, training  # noqa: F401
from onward._binding import IOBinding
from onward._devices import OrtDevice
from onward._ep_devices import OrtEpDevice, OrtHardwareDevice, OrtHardwareDeviceType, get_ep_devices
from onward._hints import (
    OrtAllocatorType,
    OrtArenaCfg,
    OrtMemoryInfo,
    OrtMemType,
    create_and_register_allocator,
    create_and_register_allocator_v2,
    disable_telemetry_events,
    enable_telemetry_events,
    preload_dlls,
    set_default_logger_verbosity,
)
from onward._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from onward._predictor import Prediction, Predictor
from onward._process import (
    get_build_info,
    get_version_string,
    print_debug_info,
    set_default_logger_callback,
    set_default_logger_severity,
    set_global_thread_pool_sizes,
    set_seed,
)
from onward._providers import (
    ProviderStatus,
    get_all_providers,
    get_available_providers,
    get_device,
    get_provider_status,
    register_execution_provider_library,
    unregister_execution_provider_library,
)
from onward._session import InferenceSession, ModelMetadata, NodeArg, NodePlacement
from onward._values import OrtValue, copy_tensors

__version__: str = _core.version

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "NodePlacement",
    "OrtAllocatorType",
    "OrtArenaCfg",
    "OrtDevice",
    "OrtEpDevice",
    "OrtHardwareDevice",
    "OrtHardwareDeviceType",
    "OrtMemType",
    "OrtMemoryInfo",
    "OrtValue",
    "Prediction",
    "Predictor",
    "ProviderStatus",
    "RunOptions",
    "SessionOptions",
    "__version__",
    "compat",
    "copy_tensors",
    "create_and_register_allocator",
    "create_and_register_allocator_v2",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "errors",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_ep_devices",
    "get_provider_status",
    "get_version_string",
    "preload_dlls",
    "print_debug_info",
    "register_execution_provider_library",
    "set_default_logger_callback",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
    "training",
    "unregister_execution_provider_library",
]

# Pickles name classes by their modules, which must then stay where they are.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__


def __getattr__(name: str) -> object:
    """Import these parts when they are first used, since most programs need neither."""
    if name in ("genai", "quantization"):
        import importlib

        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
