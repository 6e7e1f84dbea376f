"""Finding a bad row before the first step, rather than when its turn comes.

What is bad depends on the model: a label must be one of its classes, a token must be in its table,
and a NaN may stand for a missing value. So the rows with the most extreme values are tried on it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from onward import _core
from onward._cli.dataset import Arrays
from onward.errors import Error, InvalidArgument
from onward.training import CrossEntropy


def _extremes(arrays: Arrays, ignores_labels: bool) -> Iterator[tuple[int, str, bool]]:
    """Yield each extreme value's row, the name of its array, and whether it is finite."""
    for name, array in arrays.items():
        if array.size == 0 or array.dtype.kind in "bOSU":
            continue
        if name == "labels" and ignores_labels:
            array = np.where(array == CrossEntropy.ignore_index, 0, array)
        # A NaN counts as both the least and the greatest.
        for index in sorted({int(array.argmin()), int(array.argmax())}):
            is_finite = bool(np.isfinite(array.flat[index]))
            if not is_finite or name == "labels" or array.dtype.kind in "iu":
                yield index * len(array) // array.size, name, is_finite


def _stays_finite(engine: _core.Trainer, batch: Arrays, loss: float, may_overflow: bool) -> bool:
    """Check both the loss and the gradients, since a Relu can hide a NaN from the loss."""
    return bool(np.isfinite(loss)) and (
        may_overflow or all(np.isfinite(each).all() for each in engine.gradients(batch).values())
    )


def check_rows(
    path: Path,
    arrays: Arrays,
    engine: _core.Trainer,
    batch_of: Callable[[int], Arrays],
    *,
    ignores_labels: bool,
    may_overflow: bool,
) -> None:
    """Try the most extreme rows on the model, and raise an error that names any that fails.

    `batch_of` makes a batch that repeats one row. With `may_overflow`, gradients that are not
    finite are no sign of bad data.
    """
    # Values that are not finite come first, since they may be why a row fails.
    suspects = sorted(_extremes(arrays, ignores_labels), key=lambda each: (each[2], each[0]))
    for row, name, is_finite in suspects:
        place, batch = f"row {row} of '{path}', counted from 0,", batch_of(row)
        try:
            loss, *_ = engine.eval_step(batch)
        except Error as error:
            raise InvalidArgument(f"{place} does not suit the model: {error}") from error
        if not is_finite and not _stays_finite(engine, batch, float(loss), may_overflow):
            raise InvalidArgument(
                f"{place} has a NaN or an infinity in '{name}'; mend or remove that row"
            )
