"""onnxruntime-genai's functions about the process."""

from typing import Any

from onward._providers import full_name, listing_of


def _is_available(name: str) -> bool:
    return listing_of(full_name(name)).available


def is_cuda_available() -> bool:
    """Return whether the CUDA provider works on this machine."""
    return _is_available("cuda")


def is_dml_available() -> bool:
    """Return whether the DirectML provider works on this machine."""
    return _is_available("dml")


def is_openvino_available() -> bool:
    """Return whether an OpenVINO provider works on this machine."""
    return _is_available("openvino")


def is_qnn_available() -> bool:
    """Return whether a QNN provider works on this machine."""
    return _is_available("qnn")


def is_webgpu_available() -> bool:
    """Return whether a WebGPU provider works on this machine."""
    return _is_available("webgpu")


def set_log_options(**options: Any) -> None:
    """Do nothing. To control Onward's log, use `onward.set_default_logger_severity`."""


def disable_telemetry_events() -> None:
    """Do nothing, since Onward sends no telemetry."""
