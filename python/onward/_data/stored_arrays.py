"""The arrays of an .npz file, read a few rows at a time."""

import math
import os
import shutil
import struct
import tempfile
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from onward._data.array_files import read_values, reading
from onward._data.examples import SharedFile, spooling
from onward._files import is_pipe, spool
from onward.errors import Fail

_LOCAL_HEADER = struct.Struct("<26xHH")
"""A member of a ZIP file starts with this, and then a name and extra fields of these lengths."""


def _version_of(file: IO[bytes]) -> tuple[int, int]:
    status = os.fstat(file.fileno())
    return status.st_size, status.st_mtime_ns


class StoredArray:
    """An array that stays in its file. Indexing it with some rows' numbers reads those."""

    def __init__(
        self,
        path: Path,
        source: SharedFile,
        offset: int,
        dtype: np.dtype[Any],
        shape: tuple[int, ...],
    ) -> None:
        self.dtype, self.shape = dtype, shape
        self._path, self._source, self._offset = path, source, offset
        self._version = _version_of(source.file)

    def __getitem__(self, rows: NDArray[Any]) -> NDArray[Any]:
        size = math.prod(self.shape[1:]) * self.dtype.itemsize
        runs = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1)
        parts = [
            self._source.read(self._offset + int(run[0]) * size, len(run) * size) for run in runs
        ]
        if _version_of(self._source.file) != self._version:
            raise Fail(f"'{self._path}' has changed since the run began; put it back as it was")
        return np.frombuffer(b"".join(parts), self.dtype).reshape(len(rows), *self.shape[1:])


Array = StoredArray | NDArray[Any]


def _member(
    path: Path, whole: SharedFile, archive: zipfile.ZipFile, info: zipfile.ZipInfo
) -> Array:
    with archive.open(info) as member:
        is_short = np.lib.format.read_magic(member) == (1, 0)
        read = (
            np.lib.format.read_array_header_1_0 if is_short else np.lib.format.read_array_header_2_0
        )
        shape, is_by_columns, dtype = read(member)
        start = member.tell()
        if (
            is_by_columns
            or dtype.hasobject
            or info.file_size != start + math.prod(shape) * dtype.itemsize
        ):
            member.seek(0)
            return np.lib.format.read_array(member, allow_pickle=False)
        if info.compress_type == zipfile.ZIP_STORED:
            while member.read(2**20):  # This checks its CRC.
                pass
            lengths = _LOCAL_HEADER.unpack(whole.read(info.header_offset, _LOCAL_HEADER.size))
            start += info.header_offset + _LOCAL_HEADER.size + sum(lengths)
            return StoredArray(path, whole, start, dtype, shape)
        with spooling():
            copy = SharedFile(tempfile.TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(member, copy.file)
            copy.file.flush()
        return StoredArray(path, copy, 0, dtype, shape)


def open_arrays(path: Path) -> dict[str, Any]:
    """Open an .npz file. Any other file of inputs is read whole."""
    file = spool(path) if is_pipe(path) else path
    if not zipfile.is_zipfile(file):
        return read_values(file if file == path else file.rename(file.with_name("pipe")))
    with reading(path, file), zipfile.ZipFile(file) as archive:
        whole = SharedFile(file.open("rb", buffering=0))
        return {
            info.filename.removesuffix(".npy"): _member(path, whole, archive, info)
            for info in archive.infolist()
        }
