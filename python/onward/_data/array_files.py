"""Reading a model's inputs from .npy, .npz, .pb and .json files."""

import json
import re
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from onward import _core
from onward._files import is_pipe, spool
from onward.errors import InvalidArgument, InvalidProtobuf, NoSuchFile

Values = dict[str, Any]
"""These map input names to values. A value that its file does not name is under ""."""

_NOT_FINITE = ("NaN", "Infinity", "-Infinity")
_NUMPY_STARTS = (b"\x93NUMPY", b"PK")


def _read_numpy(path: Path) -> Values:
    with path.open("rb") as file:
        if not file.read(6).startswith(_NUMPY_STARTS):
            raise ValueError("it was not written by numpy.save or numpy.savez")
        file.seek(0)
        try:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return {"": loaded}
            return {"": loaded["arr_0"]} if loaded.files == ["arr_0"] else dict(loaded)
        except (RuntimeError, SyntaxError, tokenize.TokenError) as error:
            raise ValueError(f"it is damaged: {error.args[0]}") from error


def _read_tensor_proto(path: Path) -> Values:
    name, array = _core.load_tensor(path)
    return {name: array}


def _without_repeats(pairs: list[tuple[str, Any]]) -> Values:
    values: Values = {}
    for key, value in pairs:
        if key in values:
            raise ValueError(f"the key '{key}' appears twice")
        values[key] = value
    return values


def _numbers(data: Any) -> Any:
    if isinstance(data, list):
        return [_numbers(item) for item in data]
    return float(data) if data in _NOT_FINITE else data


def _unwrap(value: Any) -> Any:
    """Takes the data out of a tensor as `onward run --json` prints it."""
    if not isinstance(value, dict) or set(value) != {"dtype", "shape", "data"}:
        return value
    data = value["data"] if value["dtype"] == "string" else _numbers(value["data"])
    array = np.array(data, dtype=object).reshape(value["shape"])
    return array.tolist() if array.size else array  # Lists would lose the axes after a 0.


def _read_json(path: Path) -> Values:
    # Given bytes, the parser recognises UTF-16 and a byte-order mark.
    value = _unwrap(json.loads(path.read_bytes(), object_pairs_hook=_without_repeats))
    if not isinstance(value, dict):
        return {"": value}
    return {name: _unwrap(item) for name, item in value.items()}


_READERS: dict[str, Callable[[Path], Values]] = {
    ".npy": _read_numpy,
    ".npz": _read_numpy,
    ".pb": _read_tensor_proto,
    ".json": _read_json,
}


def _read_by_contents(path: Path) -> Values:
    with path.open("rb") as file:
        start = file.read(6)
    if not start:
        raise ValueError("it is empty")
    if start.startswith(_NUMPY_STARTS):
        return _read_numpy(path)
    # A TensorProto starts with its dimensions, one by one or packed, or else with its type.
    return (
        _read_tensor_proto(path)
        if re.match(rb"[\x08\x10]|\n[\1-\x08]", start)
        else _read_json(path)
    )


@contextmanager
def reading(path: Path, file: Path) -> Iterator[None]:
    """Explain a failure to read `file`, which the user knows as `path`."""
    try:
        yield
    except (
        InvalidProtobuf,
        ValueError,
        TypeError,
        OSError,
        EOFError,
        RuntimeError,
        SyntaxError,
        tokenize.TokenError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        reason = str(error).replace(str(file), str(path))
        raise InvalidArgument(f"cannot read '{path}': {reason}") from error


def read_values(path: Path) -> Values:
    """Read a file of inputs. A pipe, or a name with no extension, may have any of the formats."""
    file = spool(path) if is_pipe(path) else path
    is_unnamed = file != path or not path.suffix
    reader = _read_by_contents if is_unnamed else _READERS.get(path.suffix.lower())
    if reader is None:
        raise InvalidArgument(f"expected a {', '.join(_READERS)} file, got '{path}'")
    if not file.is_file():
        raise NoSuchFile(f"there is no file '{path}'; check the path")
    with reading(path, file):
        return reader(file)
