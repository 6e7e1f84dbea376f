"""Checking the files that are to be written, before any work is done."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from onward import _core
from onward.errors import InvalidArgument


def external_data(model: Path) -> list[Path]:
    """Return the paths where a model's external data may be. A pipe is left unread."""
    if not model.is_file():
        return []
    folders = {model.parent, model.resolve().parent}
    return [folder / name for name in _core.external_data_files(model) for folder in folders]


def input_files(specs: Iterable[str]) -> list[Path]:
    """Return each path that `[NAME=]FILE` can mean, since both parts may contain "="."""
    return [
        Path(spec.split("=", count)[-1]).expanduser()
        for spec in specs
        for count in range(spec.count("=") + 1)
    ]


def _check_writable(path: Path) -> None:
    remedy = "name a file in a folder that exists"
    try:
        if path.exists() and not path.is_file():
            raise InvalidArgument(f"cannot write '{path}': it is not a regular file; {remedy}")
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise InvalidArgument(f"cannot write '{path}': {error.strerror}; {remedy}") from error


def check(destinations: list[Path], read: list[Path]) -> None:
    """Refuses a file that cannot be written, that is also `read`, or that is named twice."""
    for i, path in enumerate(destinations):
        _core.require_not_read(path, read)
        if any(_core.is_same_file(path, earlier) for earlier in destinations[:i]):
            raise InvalidArgument(
                f"'{path}' is named twice, and would be overwritten; choose another name"
            )
        _check_writable(path)
