"""The forms in which training takes a model."""

import os
from typing import Any

from onward import _core
from onward._hub import resolve_model
from onward._source import Source


def is_proto(model: object) -> bool:
    return hasattr(model, "SerializeToString")


def is_model_name(name: str) -> bool:
    return name.lower().endswith(".onnx")


def to_source(model: Any) -> str | bytes:
    """Convert a path, an address on the Hub, bytes or a ModelProto to what the engine loads."""
    if not hasattr(_core, "Trainer"):
        raise NotImplementedError(
            "this Onward was built without training; set ONWARD_TRAINING to ON"
        )
    source = Source(model.SerializeToString() if is_proto(model) else model).model
    return source if isinstance(source, bytes) else os.fspath(resolve_model(source))
