"""Element types by their ONNX names, as optimum asks for them."""

import importlib
from typing import Any

from onward import InferenceSession, _dtypes


class TypeHelper:
    """Conversions from ONNX's names of types. Each `ort_type` is a text such as "tensor(float)"."""

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> Any:
        return _dtypes.from_tensor_type(ort_type).type

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        return getattr(importlib.import_module("torch"), _dtypes.from_tensor_type(ort_type).name)

    @staticmethod
    def get_io_numpy_type_map(ort_session: InferenceSession) -> dict[str, Any]:
        ports = (*ort_session.get_inputs(), *ort_session.get_outputs())
        return {port.name: TypeHelper.ort_type_to_numpy_type(port.type) for port in ports}
