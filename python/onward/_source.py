"""Where a session's model came from, for the rare call that needs it again."""

import os
from collections.abc import Mapping
from pathlib import Path

from onward.errors import Fail, InvalidArgument


def _identity(path: str) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return (status.st_ino, status.st_size, status.st_mtime_ns)


class Source:
    """A model's bytes, or its files as they were when it was loaded."""

    def __init__(self, path_or_bytes: str | bytes | os.PathLike[str]) -> None:
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise TypeError(
                f"expected a path or the bytes of a model, got a {type(path_or_bytes).__name__}; "
                "for a ModelProto, pass its SerializeToString()"
            )
        self.model: str | bytes = (
            path_or_bytes if isinstance(path_or_bytes, bytes) else os.fsdecode(path_or_bytes)
        )
        self._identities: dict[str, tuple[int, ...] | None] = {}
        self._data_files: dict[str, str] = {}
        if isinstance(self.model, str):
            if "\0" in self.model:
                raise InvalidArgument(
                    "the path holds a null character; pass a model's contents as bytes"
                )
            self._identities[self.model] = _identity(self.model)

    def note_loaded(self, data_files: Mapping[str, str]) -> None:
        """Records the model's data files, and makes its path independent of the working folder."""
        if isinstance(self.model, str):
            self.model = (
                os.path.join(os.getcwd(), self.model)
                if not os.path.isabs(self.model)
                else self.model
            )
            self._identities = {self.model: next(iter(self._identities.values()))}
        self._data_files = dict(data_files)
        self._identities |= {path: _identity(path) for path in data_files.values()}

    def require_unchanged(self, purpose: str) -> None:
        for path, identity in self._identities.items():
            if _identity(path) != identity:
                raise Fail(
                    f"cannot {purpose}: '{path}' has changed or gone since the session was made; "
                    "make a new session"
                )

    def read(self) -> tuple[bytes, dict[str, bytes]]:
        """Returns the model, and each of its data files by the name that it uses."""
        self.require_unchanged("pickle the session")
        model = self.model if isinstance(self.model, bytes) else Path(self.model).read_bytes()
        files = {name: Path(path).read_bytes() for name, path in self._data_files.items()}
        self.require_unchanged("pickle the session")
        return model, files
