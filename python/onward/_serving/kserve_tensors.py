"""Tensors as KServe's v2 protocol carries them: as JSON, or as bytes after the JSON."""

import math
import struct
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from onward._serving.fields import Fields

DTYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype(bool),
    **{
        f"{kind.upper()}{n}": np.dtype(f"{kind}{n}")
        for kind in ("int", "uint")
        for n in (8, 16, 32, 64)
    },
    **{f"FP{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    "BF16": np.dtype(ml_dtypes.bfloat16),
    "BYTES": np.dtype(object),
}
DATATYPES = {dtype: name for name, dtype in DTYPES.items()}
_JSON_TYPES: dict[str, set[type]] = {"O": {str}, "b": {bool}, "i": {int}, "u": {int}}


def _from_bytes(raw: bytes | memoryview, dtype: np.dtype[Any]) -> NDArray[Any]:
    if dtype.kind == "b":
        return np.asarray(np.frombuffer(raw, np.uint8) != 0)
    if dtype.kind != "O":
        return np.frombuffer(raw, dtype).copy()
    strings, end = [], 0
    while end < len(raw):
        start = end + 4
        end = start + struct.unpack_from("<I", raw, end)[0]
        if end > len(raw):
            raise ValueError("a string is longer than the data")
        strings.append(str(raw[start:end], "utf-8"))
    return np.array(strings, object)


def _from_json(data: list[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    given = np.array(data, object).ravel()
    kinds = _JSON_TYPES.get(dtype.kind, {int, float})
    if others := set(map(type, given)) - kinds:
        raise ValueError(f"it has an element of the type {others.pop().__name__}")
    if dtype.kind in "iu" and given.size:
        limits = np.iinfo(dtype)
        if not limits.min <= given.min() <= given.max() <= limits.max:
            raise ValueError("a number is out of range")
    return (given.astype(float) if float in kinds else given).astype(dtype)


def read_tensor(tensor: Fields, rest: memoryview) -> tuple[NDArray[Any], memoryview]:
    """Return an input, and what is left of the bytes that follow the JSON."""
    shape, datatype = tensor.require("shape", list), tensor.require("datatype", str)
    if datatype not in DTYPES:
        tensor.refuse("datatype", f"must be one of {', '.join(DTYPES)}")
    if len(shape) > 32 or not all(type(size) is int and 0 <= size < 2**31 for size in shape):
        tensor.refuse("shape", "must be a list of whole numbers, none of them negative")
    parameters = tensor.child("parameters")
    size = parameters.number("binary_data_size", int, 0, len(rest))
    parameters.skip("content_type")
    parameters.finish()
    try:
        if size is None:
            array = _from_json(tensor.require("data", list), DTYPES[datatype])
        else:
            array, rest = _from_bytes(rest[:size], DTYPES[datatype]), rest[size:]
        if array.size != math.prod(shape):
            raise ValueError(f"it has {array.size} elements")
        return array.reshape(shape), rest
    except (ValueError, OverflowError, RuntimeError, struct.error) as error:
        tensor.refuse("data", f"must be {datatype} of shape {shape}, but {error}")


def write_tensor(name: str, array: NDArray[Any], *, as_bytes: bool) -> tuple[dict[str, Any], bytes]:
    """Return an output's JSON, and the bytes that are to follow that."""
    about = {"name": name, "datatype": DATATYPES[array.dtype], "shape": array.shape}
    if not as_bytes:
        return about | {"data": array.ravel().tolist()}, b""
    if array.dtype.kind == "O":
        strings = [text.encode() for text in array.ravel()]
        raw = b"".join(struct.pack("<I", len(each)) + each for each in strings)
    else:
        raw = array.tobytes()
    return about | {"parameters": {"binary_data_size": len(raw)}}, raw
