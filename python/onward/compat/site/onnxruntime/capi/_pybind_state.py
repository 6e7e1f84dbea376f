"""onnxruntime's other name for `onnxruntime_pybind11_state`."""

from .onnxruntime_pybind11_state import *  # noqa: F403
