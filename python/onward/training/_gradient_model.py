"""Models that compute their own gradients."""

import os
from collections.abc import Sequence
from typing import Any

from onward import _core
from onward._checks import require_text
from onward._config import session_config
from onward._options import SessionOptions
from onward.training._sources import is_proto, to_source


def gradient_model(
    model: Any, of: str, wrt: str | Sequence[str], *, path: str | os.PathLike[str] | None = None
) -> Any:
    """Return a standard ONNX model that also outputs "NAME_grad" for each name in `wrt`.

    Args:
        model: A path, bytes or a ModelProto.
        of: The output, or other value, to differentiate. If it is not a scalar, its sum is used.
        wrt: The inputs or initializers to find the gradients of.
        path: A file to write the result to, instead of returning it. A model over 2 GB needs this.

    Returns:
        None if `path` is given. Otherwise a ModelProto if `model` is one, or else bytes.
    """
    names = [wrt] if isinstance(wrt, str) else list(wrt)
    require_text(of=of, **{f"wrt[{i}]": name for i, name in enumerate(names)})
    source = to_source(model)
    contents = _core.gradient_model(source, session_config(SessionOptions()), of, names, path)
    if path is not None:
        return None
    return type(model).FromString(contents) if is_proto(model) else contents
