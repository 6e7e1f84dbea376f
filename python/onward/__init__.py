"""Onward runs ONNX models. Its API is onnxruntime's: `import onward as ort`."""

from onward import _core, errors
from onward._options import GraphOptimizationLevel, SessionOptions
from onward._session import (
    InferenceSession,
    ModelMetadata,
    NodeArg,
    get_available_providers,
    set_seed,
)

__version__: str = _core.version

__all__ = [
    "GraphOptimizationLevel",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "SessionOptions",
    "__version__",
    "errors",
    "get_available_providers",
    "set_seed",
]
