"""Telling what kind of data a path holds."""

from pathlib import Path
from typing import Literal

from onward._data.tables import READERS, open_text
from onward._files import is_pipe
from onward.errors import InvalidArgument, NoSuchFile

_TEXT_SUFFIXES = (".txt", ".text", ".md")
_ARRAY_SUFFIXES = ("", ".npz", ".npy", ".pb")


def holds_arrays(path: Path) -> bool:
    """JSON may be one object of arrays, where a table is a list or has an object on each line."""
    if path.is_dir() or is_pipe(path):
        return is_pipe(path)
    if path.suffix.lower() != ".json":
        return path.suffix.lower() in _ARRAY_SUFFIXES
    with open_text(path) as file:
        starts = [line.startswith("{") for line in file.read(2**20).lstrip().splitlines()]
    return starts[:1] == [True] and sum(starts) == 1


def format_of(path: Path) -> Literal["arrays", "folder", "text", "table"]:
    if not path.exists():
        raise NoSuchFile(f"there is no file '{path}'; check the path")
    if holds_arrays(path):
        return "arrays"
    if path.is_dir():
        return "folder"
    if path.suffix.lower() not in (*READERS, *_TEXT_SUFFIXES):
        raise InvalidArgument(
            f"expected a folder of pictures, or a {', '.join(READERS)}, .txt or .npz file, got "
            f"'{path}'; save it as one of those"
        )
    return "text" if path.suffix.lower() in _TEXT_SUFFIXES else "table"
