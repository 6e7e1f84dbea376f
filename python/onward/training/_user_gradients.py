"""Gradients that are Python functions. The engine sees each as one more operator."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onward._options import SessionOptions
from onward.errors import Fail, InvalidArgument

_DOMAIN = "ai.onward.gradients"


def _as_operator(function: Callable[..., Any]) -> Callable[..., tuple[NDArray[Any], ...]]:
    def compute(*arrays: Any, **attributes: Any) -> tuple[NDArray[Any], ...]:
        outputs = attributes.pop("onward_outputs")
        dy, inputs = arrays[:outputs], arrays[outputs:]
        given = function(dy[0] if outputs == 1 else dy, *inputs, **attributes)
        results = given if isinstance(given, tuple) else (given,)
        if len(results) != len(inputs):
            raise Fail(
                f"expected {function!r} to give a gradient, or None, for each of "
                f"{len(inputs)} inputs, got {len(results)}"
            )
        dtype = dy[0].dtype
        return tuple(
            np.zeros(np.shape(x), dtype) if result is None else np.asarray(result, dtype)
            for x, result in zip(inputs, results, strict=True)
        )

    return compute


def register(
    options: SessionOptions, gradients: Mapping[str, Callable[..., Any] | str]
) -> dict[str, str]:
    """Adds an operator for each function. Returns each gradient's operator, by name."""
    names = {}
    for op, gradient in gradients.items():
        if isinstance(gradient, str):
            names[op] = gradient
        elif callable(gradient):
            name = f"{op.rpartition('.')[2]}Gradient{len(names)}"
            options.register_operator(_DOMAIN, name, _as_operator(gradient))
            names[op] = f"{_DOMAIN}.{name}"
        else:
            raise InvalidArgument(
                f"expected the gradient of {op} to be a function or an operator's name, "
                f"got {gradient!r}"
            )
    return names
