"""Reading the small files that come with a model, such as its configs."""

import json
from pathlib import Path
from typing import Any

from onward.errors import InvalidArgument


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise InvalidArgument(f"cannot read '{path}': {error.strerror}") from None
    except UnicodeError as error:
        raise InvalidArgument(f"cannot read '{path}': {error}; save it as UTF-8") from None


def read_json(path: Path, kind: type[Any]) -> Any:
    """Read a dict or a list. A file that does not exist gives an empty one."""
    wanted = "object" if kind is dict else "list"
    try:
        value = json.loads(read_text(path)) if path.exists() else kind()
    except (json.JSONDecodeError, RecursionError) as error:
        raise InvalidArgument(f"expected '{path}' to be a JSON {wanted}: {error}") from None
    if not isinstance(value, kind):
        raise InvalidArgument(f"expected '{path}' to be a JSON {wanted}")
    return value


def read_object(path: Path) -> dict[str, Any]:
    return dict(read_json(path, dict))
