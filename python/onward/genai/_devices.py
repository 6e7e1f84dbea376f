"""onnxruntime-genai's names for providers, and its functions about the process."""

from typing import Any

from onward import _core

_PROVIDERS = {
    "cpu": "CPUExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "dml": "DmlExecutionProvider",
    "opencl": "OpenCLExecutionProvider",
    "openvino": "OpenVINOExecutionProvider",
    "qnn": "QNNExecutionProvider",
    "webgpu": "WebGpuExecutionProvider",
}


def provider_name(name: str) -> str:
    return _PROVIDERS.get(name.lower(), name)


def _is_available(name: str) -> bool:
    return _PROVIDERS[name] in _core.available_providers()


def is_cuda_available() -> bool:
    """Whether that provider works here."""
    return _is_available("cuda")


def is_dml_available() -> bool:
    """Whether that provider works here."""
    return _is_available("dml")


def is_openvino_available() -> bool:
    """Whether that provider works here."""
    return _is_available("openvino")


def is_qnn_available() -> bool:
    """Whether that provider works here."""
    return _is_available("qnn")


def is_webgpu_available() -> bool:
    """Whether that provider works here."""
    return _is_available("webgpu")


def set_log_options(**options: Any) -> None:
    """Changes nothing. `onward.set_default_logger_severity` sets Onward's log."""


def disable_telemetry_events() -> None:
    """Changes nothing, since Onward sends none."""
