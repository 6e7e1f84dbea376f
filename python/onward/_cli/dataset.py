"""The examples of an .npz file, split and dealt into batches. One seed decides the whole order."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onward import _core
from onward._arrays import numpy_dtype
from onward._cli.input_files import read_values
from onward.errors import InvalidArgument

Arrays = dict[str, NDArray[Any]]

_OTHER_NAMES_FOR_LABELS = ("y", "label", "target", "targets")


def read_examples(path: Path) -> Arrays:
    arrays = read_values(path)
    if not arrays or not all(
        isinstance(each, np.ndarray) and each.ndim for each in arrays.values()
    ):
        raise InvalidArgument(
            f"expected '{path}' to hold named arrays, with a row for each example"
        )
    counts = {name: len(array) for name, array in arrays.items()}
    if len(set(counts.values())) > 1 or 0 in counts.values():
        raise InvalidArgument(
            f"expected the arrays of '{path}' to have one number of rows, above 0, got {counts}"
        )
    return arrays


def fingerprints(arrays: Arrays) -> dict[str, str]:
    def checksum(array: NDArray[Any]) -> int:
        return zlib.crc32(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)

    return {name: f"{x.dtype} {list(x.shape)} {checksum(x):08x}" for name, x in arrays.items()}


def _converted(name: str, array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    if array.dtype == dtype or array.dtype.kind not in "biuf":
        return array
    with np.errstate(all="ignore"):
        result = array.astype(dtype)
    if dtype.kind in "biu" and not np.array_equal(result, array):
        place = np.unravel_index(np.argmax(result != array), array.shape)
        raise InvalidArgument(
            f"expected the array '{name}' to hold whole numbers that fit {dtype}, "
            f"but row {place[0]}, counted from 0, has {array[place]}"
        )
    return result


def fit_to_inputs(arrays: Arrays, ports: "list[_core.Port]") -> Arrays:
    """Give the arrays the names and types of the model's inputs.

    If just one array and one input are left unmatched, their names may differ.
    """
    dtypes = {port["name"]: numpy_dtype(port["dtype"]) for port in ports}
    arrays = dict(arrays)
    for name in _OTHER_NAMES_FOR_LABELS:
        if name in arrays and name not in dtypes and "labels" in dtypes.keys() - arrays.keys():
            arrays["labels"] = arrays.pop(name)
    spare = [name for name in arrays if name not in dtypes]
    missing = [p["name"] for p in ports if p["name"] not in arrays and not p["has_default"]]
    if len(spare) == len(missing) == 1 and missing != ["labels"]:
        arrays[missing[0]] = arrays.pop(spare[0])
    elif spare:
        raise InvalidArgument(f"expected arrays named {list(dtypes)}, but the data has {spare}")
    return {name: _converted(name, array, dtypes[name]) for name, array in arrays.items()}


def batch_count(examples: int, size: int, *, whole_only: bool) -> int:
    return examples // size if whole_only else -(-examples // size)


class Dataset:
    """Examples that are split into a training set and a validation set.

    With `whole_only`, a short last batch is dropped. A model with a fixed batch size needs that.
    """

    def __init__(
        self, arrays: Arrays, held_out: int, size: int, seed: int, *, whole_only: bool
    ) -> None:
        self._arrays, self._size, self._seed, self._whole_only = arrays, size, seed, whole_only
        order = np.random.default_rng(seed).permutation(len(next(iter(arrays.values()))))
        self._validation, self._training = order[:held_out], order[held_out:]

    def _batches(self, rows: NDArray[Any], first: int) -> Iterator[Arrays]:
        for i in range(first, batch_count(len(rows), self._size, whole_only=self._whole_only)):
            chosen = rows[i * self._size : (i + 1) * self._size]
            yield {name: array[chosen] for name, array in self._arrays.items()}

    def repeating(self, row: int) -> Arrays:
        """Return a batch of the usual size in which every example is this row."""
        rows = np.full(min(self._size, len(self._training)), row)
        return {name: array[rows] for name, array in self._arrays.items()}

    def training(self, epoch: int, first: int) -> Iterator[Arrays]:
        rng = np.random.default_rng([self._seed, epoch])
        return self._batches(rng.permutation(self._training), first)

    def validation(self) -> Iterator[Arrays]:
        return self._batches(self._validation, 0)
