"""Examples that are arrays already, with one for each input and a row for each example."""

import math
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onward import _core
from onward._arrays import numpy_dtype
from onward._data.examples import Arrays
from onward._data.stored_arrays import Array, StoredArray, open_arrays
from onward.errors import Error, InvalidArgument

IGNORED = -100
_OTHER_NAMES_FOR_LABELS = ("y", "label", "target", "targets")
_NUMBERS_AT_ONCE = 2**19


def pieces(array: Array) -> Iterator[tuple[int, NDArray[Any]]]:
    """Yield all its rows, a few at a time, with the number of the first."""
    count = max(1, _NUMBERS_AT_ONCE // max(1, math.prod(array.shape[1:])))
    for first in range(0, array.shape[0], count):
        yield first, array[np.arange(first, min(first + count, array.shape[0]))]


def _converted(
    name: str, array: NDArray[Any], dtype: np.dtype[Any], first: int = 0
) -> NDArray[Any]:
    if array.dtype == dtype or array.dtype.kind not in "biuf":
        return array
    with np.errstate(all="ignore"):
        result = array.astype(dtype)
    if dtype.kind in "biu" and not np.array_equal(result, array):
        place = np.unravel_index(np.argmax(result != array), array.shape)
        raise InvalidArgument(
            f"expected the array '{name}' to hold whole numbers that fit {dtype}, "
            f"but row {first + place[0]}, counted from 0, has {array[place]}"
        )
    return result


@dataclass(frozen=True, order=True)
class _Suspect:
    is_finite: bool
    row: int
    name: str


class ArrayExamples:
    def __init__(self, source: Path | Mapping[str, Any]) -> None:
        self.name = f"'{source}'" if isinstance(source, Path) else "the data"
        self.arrays: dict[str, Array] = (
            open_arrays(source)
            if isinstance(source, Path)
            else {name: np.asarray(x) for name, x in source.items()}
        )
        if not self.arrays or not all(
            isinstance(each, np.ndarray | StoredArray) and each.shape
            for each in self.arrays.values()
        ):
            raise InvalidArgument(
                f"expected {self.name} to hold named arrays, with a row for each example"
            )
        counts = {name: array.shape[0] for name, array in self.arrays.items()}
        if len(set(counts.values())) > 1 or 0 in counts.values():
            raise InvalidArgument(
                f"expected the arrays of {self.name} to have one number of rows, above 0, "
                f"got {counts}"
            )
        self._dtypes: dict[str, np.dtype[Any]] = {}
        self._fingerprints: dict[str, str] = {}
        self._suspects: set[_Suspect] = set()

    def __len__(self) -> int:
        return int(next(iter(self.arrays.values())).shape[0])

    def batch(self, rows: NDArray[Any]) -> Arrays:
        return {
            name: _converted(name, x[rows], self._dtypes[name]) for name, x in self.arrays.items()
        }

    def fingerprints(self) -> dict[str, str]:
        return self._fingerprints

    def labels(self) -> Array | None:
        names = [name for name in ("labels", *_OTHER_NAMES_FOR_LABELS) if name in self.arrays]
        return self.arrays[names[0]] if names else None

    def fit(self, ports: "list[_core.Port]", *, ignores_labels: bool) -> None:
        """Give the arrays the names and types of a trainer's inputs, and read them all once."""
        self._match(ports)
        for name in self.arrays:
            self._scan(name, ignores_labels=ignores_labels and name == "labels")

    def fit_unlabelled(self, ports: "list[_core.Port]") -> None:
        """Give the arrays the names and types of a model's inputs, and drop any labels."""
        for name in {"labels", *_OTHER_NAMES_FOR_LABELS} - {port["name"] for port in ports}:
            if len(self.arrays) > 1:
                self.arrays.pop(name, None)
        self._match(ports)

    def _match(self, ports: "list[_core.Port]") -> None:
        """If just one array and one input are left unmatched, their names may differ."""
        arrays = self.arrays
        self._dtypes = dtypes = {port["name"]: numpy_dtype(port["dtype"]) for port in ports}
        for name in _OTHER_NAMES_FOR_LABELS:
            if name in arrays and name not in dtypes and "labels" in dtypes.keys() - arrays.keys():
                arrays["labels"] = arrays.pop(name)
        spare = [name for name in arrays if name not in dtypes]
        missing = [p["name"] for p in ports if p["name"] not in arrays and not p["has_default"]]
        if len(spare) == len(missing) == 1 and missing != ["labels"]:
            arrays[missing[0]] = arrays.pop(spare[0])
        elif spare:
            raise InvalidArgument(f"expected arrays named {list(dtypes)}, but the data has {spare}")

    def _scan(self, name: str, *, ignores_labels: bool) -> None:
        """Find an array's fingerprint, and the rows with its most extreme values."""
        checksum, values, rows = 0, [], []
        for first, stored in pieces(self.arrays[name]):
            piece = _converted(name, stored, self._dtypes[name], first)
            checksum = zlib.crc32(
                np.ascontiguousarray(piece).reshape(-1).view(np.uint8).data, checksum
            )
            if piece.size > 0 and piece.dtype.kind not in "bOSU":
                piece = np.where(piece == IGNORED, 0, piece) if ignores_labels else piece
                for index in (int(piece.argmin()), int(piece.argmax())):
                    values.append(float(piece.flat[index]))
                    rows.append(first + index * len(piece) // piece.size)
        self._fingerprints[name] = f"{piece.dtype} {list(self.arrays[name].shape)} {checksum:08x}"
        # A NaN counts as both the least and the greatest.
        for i in (int(np.argmin(values)), int(np.argmax(values))) if values else ():
            if not math.isfinite(values[i]) or name == "labels" or piece.dtype.kind in "iu":
                self._suspects.add(_Suspect(math.isfinite(values[i]), rows[i], name))

    def check_rows(
        self, engine: _core.Trainer, batch_of: Callable[[int], Arrays], *, may_overflow: bool
    ) -> None:
        """Try the most extreme rows on the model, and raise an error that names any that fails.

        What is bad depends on the model: a label must be one of its classes, a token must be in its
        table, and a NaN may stand for a missing value. `batch_of` makes a batch that repeats one
        row. With `may_overflow`, gradients that are not finite are no sign of bad data.
        """
        # Values that are not finite come first, since they may be why a row fails.
        for suspect in sorted(self._suspects):
            place = f"row {suspect.row} of {self.name}, counted from 0,"
            batch = batch_of(suspect.row)
            try:
                loss, *_ = engine.eval_step(batch)
            except Error as error:
                raise InvalidArgument(f"{place} does not suit the model: {error}") from error
            if suspect.is_finite:
                continue
            # A Relu can hide a NaN from the loss, but not from the gradients.
            if not np.isfinite(loss) or not (
                may_overflow or all(np.isfinite(x).all() for x in engine.gradients(batch).values())
            ):
                raise InvalidArgument(
                    f"{place} has a NaN or an infinity in '{suspect.name}'; mend or remove that row"
                )
