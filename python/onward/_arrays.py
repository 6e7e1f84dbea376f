"""Making arrays of a model's element types from what is not yet an array."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from onward import _core


def numpy_dtype(name: str) -> np.dtype[Any]:
    """Returns the dtype for one of the engine's type names."""
    if name == "string":
        return np.dtype(object)
    if name == "bool" or hasattr(np, name):
        return np.dtype(name)
    import ml_dtypes

    scalar: type[np.generic] = getattr(ml_dtypes, name)
    return np.dtype(scalar)


def _exact_integers(value: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    items, limits = np.array(value, dtype=object), np.iinfo(dtype)
    for item in items.flat:
        if not np.isfinite(item) or item != int(item) or not limits.min <= int(item) <= limits.max:
            raise ValueError(f"expected numbers of type {dtype}, got {item}")
    return items.astype(dtype)


def as_array(value: Any, dtype: np.dtype[Any]) -> NDArray[Any] | _core.DeviceTensor:
    """Converts numbers and nested lists to `dtype`. Raises ValueError rather than change a value.

    Objects that have an element type of their own, such as numpy's scalars, keep it. A tensor on a
    device, bare or in an OrtValue, stays there.
    """
    if isinstance(tensor := getattr(value, "_contents", value), _core.DeviceTensor):
        return tensor
    if not isinstance(value, list | tuple | int | float | complex | str | bytes):
        if not hasattr(value, "__array__"):
            raise ValueError(f"expected an array or a nested list, got a {type(value).__name__}")
        return np.asarray(value)
    if dtype.kind == "O":
        strings = np.array(value, dtype=object)
        for item in strings.flat:
            if isinstance(item, int | float) and item == item:
                raise ValueError(f"expected strings, got the number {item}")
        return strings
    try:
        given = np.array(value)
    except ValueError as error:
        raise ValueError("expected nested lists of equal lengths; pad the short ones") from error
    if given.dtype.kind not in ("biufc" if dtype.kind == "c" else "biuf"):
        raise ValueError(f"expected numbers of type {dtype} in lists of equal lengths")
    # numpy makes floats of a list such as [2**63 + 1, 1], which rounds the large integers.
    if dtype.kind in "iu" and given.dtype == np.float64 and (np.abs(given) >= 2**53).any():
        return _exact_integers(value, dtype)
    with np.errstate(all="ignore"):
        result = given.astype(dtype)
        if "float" in dtype.name or dtype.kind == "c":
            changed = np.isfinite(given) & ~np.isfinite(result)
        else:
            changed = result.astype(given.dtype) != given
            changed |= (given < 0) != (result < 0)
    if changed.any():
        raise ValueError(f"expected numbers of type {dtype}, got {given[changed].flat[0]}")
    return result
