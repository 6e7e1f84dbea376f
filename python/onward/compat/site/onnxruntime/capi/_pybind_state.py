"""onnxruntime's other name for `onnxruntime_pybind11_state`, with what its tools need of that."""

from .. import _missing, _tools
from .onnxruntime_pybind11_state import *  # noqa: F403


def __getattr__(name: str) -> object:
    native = _tools.native_module() if name.startswith("quantize_") else None
    if native is None:
        raise AttributeError(_missing.explain(f"{__name__}.{name}"))
    return getattr(native, name)
