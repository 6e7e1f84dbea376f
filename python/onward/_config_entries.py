"""What onnxruntime's session config entries mean here.

Any entry that this file does not name only tunes onnxruntime, or is unknown to it too.
"""

import platform
from collections.abc import Callable, Mapping

from onward import errors

DATA_FOLDER = "session.model_external_initializers_file_folder_path"
SAVED_DATA_FILE = "session.optimized_model_external_initializers_file_name"
ARM_BF16 = "mlas.enable_gemm_fastmath_arm64_bfloat16"
NO_FALLBACK = "session.disable_cpu_ep_fallback"
FLUSH_SUBNORMALS = "session.set_denormal_as_zero"
APPROXIMATE_GELU = "optimization.enable_gelu_approximation"
HONOURED = (DATA_FOLDER, SAVED_DATA_FILE, ARM_BF16, NO_FALLBACK, FLUSH_SUBNORMALS, APPROXIMATE_GELU)


def _is_on(value: str) -> bool:
    return value == "1"


def _is_ort_format(value: str) -> bool:
    return value.upper() == "ORT"


_REFUSED: dict[str, tuple[Callable[[str], bool], str]] = {
    "session.load_model_format": (_is_ort_format, "Onward reads .onnx files alone"),
    "session.save_model_format": (_is_ort_format, "Onward writes .onnx files alone"),
    "ep.context_enable": (_is_on, "Onward writes no precompiled context models"),
}


def check(key: str, value: str) -> None:
    """Refuses an entry that asks for other results, or other files, than Onward would give."""
    if key in _REFUSED and _REFUSED[key][0](value):
        raise errors.NotImplemented(
            f"the config entry {key!r} cannot be {value!r}: {_REFUSED[key][1]}; leave it out"
        )


def is_set(entries: Mapping[str, str], key: str) -> bool:
    return _is_on(entries.get(key, ""))


def asks_for_bf16(entries: Mapping[str, str]) -> bool:
    return platform.machine().lower() in ("aarch64", "arm64") and is_set(entries, ARM_BF16)
