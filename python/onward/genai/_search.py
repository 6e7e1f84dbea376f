"""From Python's keywords to the engine's search options, which it checks."""

import json
from collections.abc import Mapping
from typing import Any

from onward import _core


def _plain(value: Any) -> Any:
    """Convert a value for JSON. Anything else becomes text, which the engine refuses by key."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):  # transformers also takes `sequence_bias` in this form.
        value = list(value.items())
    if isinstance(value, list | tuple | set | range):
        return [_plain(item) for item in value]
    return value if isinstance(value, int | float | str | None) else repr(value)


def updated(options: "_core.SearchOptions", changes: Mapping[str, Any]) -> "_core.SearchOptions":
    return options.updated(json.dumps({name: _plain(value) for name, value in changes.items()}))


def to_dict(options: "_core.SearchOptions") -> dict[str, Any]:
    return dict(json.loads(options.to_json()))
