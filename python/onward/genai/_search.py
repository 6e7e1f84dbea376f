"""From Python's keywords to the engine's search options, which it checks."""

import json
import math
from collections.abc import Mapping
from typing import Any

from onward import _core


def _plain(value: Any) -> Any:
    """What JSON cannot hold becomes text, and the engine then names the key."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    return value if isinstance(value, int | str | None) else repr(value)


def updated(options: "_core.SearchOptions", changes: Mapping[str, Any]) -> "_core.SearchOptions":
    return options.updated(json.dumps({name: _plain(value) for name, value in changes.items()}))


def to_dict(options: "_core.SearchOptions") -> dict[str, Any]:
    return dict(json.loads(options.to_json()))
