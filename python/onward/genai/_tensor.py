"""Arrays of token ids, in the forms that programs pass."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from onward.errors import InvalidArgument


class Tensor:
    """An array, as onnxruntime-genai wraps one."""

    def __init__(self, array: ArrayLike, /) -> None:
        self._array = np.asarray(array)

    def shape(self) -> list[int]:
        """Return the sizes of the axes."""
        return list(self._array.shape)

    def as_numpy(self) -> NDArray[Any]:
        """Return the array itself, not a copy."""
        return self._array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)


def token_array(tokens: Tensor | ArrayLike) -> NDArray[np.int64]:
    try:
        array = np.asarray(tokens)
    except ValueError:
        raise InvalidArgument(
            "expected rows of one length; pad them, as Tokenizer.encode_batch does"
        ) from None
    with np.errstate(invalid="ignore"):
        whole = array.astype(np.int64) if array.dtype.kind in "iuf" else None
    if whole is None or not np.array_equal(whole, array):
        raise InvalidArgument(f"expected token ids, which are whole numbers, got {tokens!r:.80}")
    return whole
