"""onnxruntime-genai's functions about the process."""

from typing import Any

from onward._providers import full_name, listing_of


def _is_available(name: str) -> bool:
    return listing_of(full_name(name)).available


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
