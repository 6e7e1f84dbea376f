"""What training needs of its examples, and the store that keeps them out of memory."""

import pickle
import tempfile
import threading
import weakref
import zlib
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO, Any, Protocol

from numpy.typing import NDArray

from onward.errors import Fail

Arrays = dict[str, NDArray[Any]]


class Examples(Protocol):
    def __len__(self) -> int: ...

    def batch(self, rows: NDArray[Any]) -> Arrays:
        """Return the inputs and the labels of at least one row. Any thread may call it."""

    def fingerprints(self) -> dict[str, str]: ...


@dataclass(frozen=True)
class Task:
    """Some examples, with what they and the model say about how to learn from them."""

    name: str
    examples: Examples
    loss: str
    head: int | None = None
    """The model needs a new head with this many outputs."""
    batch_size: int = 16
    """This suits the examples' size."""
    facts: dict[str, str] = field(default_factory=dict)
    """These tell the user how the data was understood."""
    metadata: dict[str, str] = field(default_factory=dict)
    """The trained model is to carry this."""


@contextmanager
def spooling() -> Iterator[None]:
    """Explain a failure to write a temporary file."""
    try:
        yield
    except OSError as error:
        raise Fail(
            f"cannot keep the examples in '{tempfile.gettempdir()}': {error.strerror}; make room "
            "there, or name another folder in TMPDIR"
        ) from error


class SharedFile:
    """An open file that any thread may read. It is closed when nothing needs it any more."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self._lock = file, threading.Lock()
        weakref.finalize(self, file.close)

    def read(self, offset: int, count: int) -> bytes:
        with self._lock:
            self.file.seek(offset)
            return self.file.read(count)


class Records:
    """Examples in a temporary file, which takes 8 bytes of memory for each."""

    def __init__(
        self,
        records: Iterable[Any],
        collate: Callable[[Sequence[Any]], Arrays],
        *,
        has_fingerprint: bool = True,
    ) -> None:
        self._collate, self._ends, self._checksum = collate, array("q", [0]), 0
        with spooling():
            self._spool = SharedFile(tempfile.TemporaryFile())  # noqa: SIM115
            for record in records:
                # The fingerprint is of the text, since a pickle depends on what its parts share.
                if has_fingerprint:
                    self._checksum = zlib.crc32(ascii(record).encode(), self._checksum)
                self._ends.append(self._ends[-1] + self._spool.file.write(pickle.dumps(record)))
            self._spool.file.flush()

    def __len__(self) -> int:
        return len(self._ends) - 1

    def batch(self, rows: NDArray[Any]) -> Arrays:
        ends = self._ends
        return self._collate(
            [pickle.loads(self._spool.read(ends[i], ends[i + 1] - ends[i])) for i in rows]
        )

    def fingerprints(self) -> dict[str, str]:
        return {"examples": f"{len(self)} {self._checksum:08x}"}
