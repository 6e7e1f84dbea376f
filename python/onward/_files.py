"""Writing files whole or not at all."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from onward.errors import Fail


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only if the block ends without an error."""
    if os.path.exists(path) and not os.path.isfile(path):  # Renaming would replace a device too.
        raise Fail(f"cannot write '{path}': it is not a regular file")
    draft = Path(path).parent / f".onward-{os.urandom(8).hex()}.tmp"
    try:
        with draft.open("xb") as file:
            with suppress(OSError):  # There may be no old file, or no permissions on this disk.
                draft.chmod(stat.S_IMODE(os.stat(path).st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise Fail(f"cannot write '{path}': {error.strerror}") from error
    finally:
        if os.path.exists(draft):
            draft.unlink()
