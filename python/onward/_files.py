"""Writing files whole or not at all, and reading pipes as files."""

import atexit
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from onward.errors import Error, Fail


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Opens a file that takes the place of `path` only if the block ends without an error."""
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


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Makes a folder that takes the place of `path` only if the block ends without an error."""
    draft = path.parent / f".onward-{os.urandom(8).hex()}.tmp"
    old = draft.with_suffix(".old")
    try:
        draft.mkdir(parents=True)
        yield draft
        for each in filter(Path.is_file, draft.rglob("*")):
            with each.open("ab") as file:
                os.fsync(file.fileno())
        try:
            if path.exists():
                shutil.copymode(path, draft)
                path.rename(old)
            draft.rename(path)
        finally:
            if old.exists() and not path.exists():
                old.rename(path)
        shutil.rmtree(old, ignore_errors=True)
    except Error:  # NoSuchFile is an OSError too, but it is about what the block reads.
        raise
    except OSError as error:
        raise Fail(f"cannot write '{path}': {error.strerror}") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def is_pipe(path: str | os.PathLike[str]) -> bool:
    try:
        return stat.S_ISFIFO(os.stat(path).st_mode)
    except (OSError, ValueError):
        return False


def spool(pipe: Path) -> Path:
    """Copies a pipe, which can be read only once, to a file that lasts as long as the process."""
    try:
        folder = tempfile.mkdtemp(prefix="onward-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        copy = Path(folder, pipe.name)
        with pipe.open("rb") as source, copy.open("wb") as target:
            shutil.copyfileobj(source, target)
    except OSError as error:
        raise Fail(f"cannot copy the pipe '{pipe}' to a temporary file: {error}") from error
    return copy
