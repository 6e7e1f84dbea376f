"""Printing. Names come from files, so they are never read as markup or terminal codes."""

import io
import json
import math
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from onward._printing import plain as plain


def escape_what_cannot_be_encoded() -> None:
    """Make standard output escape what it cannot encode, as standard error does already."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def note(message: str) -> None:
    print(plain(message), file=sys.stderr)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def shape_text(shape: Sequence[int | str | None] | None) -> str:
    if shape is None:
        return "any"
    return "[" + ", ".join("?" if dim is None else str(dim) for dim in shape) + "]"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table. A title that starts with ">" makes its column right-aligned."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for title in header:
        justify = title.startswith(">")
        table.add_column(title.lstrip(">"), justify="right" if justify else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 200).print(table)


def _jsonable(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {"dtype": dtype_text(value), "shape": value.shape, "data": _jsonable(value.tolist())}
    if isinstance(value, dict):
        return {key: _jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(item) for item in value]
    if isinstance(value, complex):
        return _jsonable([value.real, value.imag])
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)  # JSON has no such numbers, so they become strings.
    return value


def dtype_text(array: np.ndarray[Any, Any]) -> str:
    return "string" if array.dtype.kind in "OUS" else array.dtype.name


def print_json(value: Any) -> None:
    print(json.dumps(_jsonable(value), allow_nan=False))


def error_as_json(error: BaseException) -> dict[str, dict[str, str]]:
    return {"error": {"type": type(error).__name__, "message": str(error) or "out of memory"}}


def print_error(error: BaseException, *, as_json: bool) -> None:
    described = error_as_json(error)
    for line in f"onward: error: {described['error']['message']}".splitlines():
        note(line)
    if as_json:
        print_json(described)


def format_warning(message: Warning | str, *_place: Any, **_named: Any) -> str:
    """Stand in for `warnings.formatwarning`, since a line of Onward's source helps no user."""
    return f"onward: warning: {plain(message)}\n"
