"""Element types, as numpy has them and as ONNX numbers them."""

import re
from typing import Any

import numpy as np

from onward import _core
from onward._arrays import numpy_dtype
from onward.errors import InvalidArgument

_TYPES = _core.element_types()
_NUMBERS = {name: number for number, (name, _) in _TYPES.items()}


def to_numpy(element_type: Any) -> np.dtype[Any]:
    """Returns the dtype for ONNX's number, or for anything that names a numpy type."""
    return numpy_dtype(_TYPES[to_number(element_type)][0])


def to_number(element_type: Any) -> int:
    """Returns ONNX's number for anything that `to_numpy` takes."""
    number: int | None
    if isinstance(element_type, int | np.integer):
        number = int(element_type)
    else:
        try:
            dtype = np.dtype(element_type) if element_type is not None else np.dtype("V")
            number = _NUMBERS.get("string" if dtype.kind in "OSTU" else dtype.name)
        except TypeError:
            number = None
    if number is None or number not in _TYPES:
        raise InvalidArgument(
            f"expected a numpy type that ONNX has, or its ONNX number, got {element_type!r}"
        )
    return number


def tensor_type(element_type: Any) -> str:
    """Writes the type of a tensor as ONNX does, such as "tensor(float)"."""
    return f"tensor({_TYPES[to_number(element_type)][1]})"


def from_tensor_type(text: str) -> np.dtype[Any]:
    for number in _TYPES:
        if tensor_type(number) == text:
            return to_numpy(number)
    raise InvalidArgument(f"expected a type such as 'tensor(float)', got {text!r}")


def whole_bytes(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Refuses the narrow types, which onnxruntime packs in raw memory and Onward does not."""
    if re.fullmatch(r"u?int[24]|float[46]_.*", dtype.name):
        raise InvalidArgument(f"raw memory of {dtype} would be packed; pass an ml_dtypes array")
    return dtype
