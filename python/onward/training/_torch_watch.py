"""Watching a module run, for what its trace would not record.

A trace holds the operations on tensors. Once a tensor has become a Python value, as in an `if`, the
trace is right only for batches that give the same value. So each such place yields a condition,
which the traced graph asserts.
"""

import inspect
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

_LIBRARIES = (Path(torch.__file__).parent, Path(__file__).parent)

_TO_TRUTH = {"__bool__", "is_nonzero"}
_TO_NUMBERS = {"__array__", "__float__", "__index__", "__int__", "item", "numpy", "tolist"}
_TO_HOOKS = {"register_hook", "register_post_accumulate_grad_hook"}
_ASSIGNMENTS = {"__iadd__", "__idiv__", "__imul__", "__isub__", "__itruediv__", "__setitem__"}


class Untraceable(RuntimeError):
    """The module does something that training a trace of it would leave out."""


@dataclass(frozen=True)
class Place:
    file: str
    line: int
    function: str

    @classmethod
    def of_caller(cls) -> "Place":
        """Return the innermost place on the stack that is neither in PyTorch nor in Onward."""
        frame = inspect.currentframe()
        assert frame is not None
        while frame.f_back and any(map(Path(frame.f_code.co_filename).is_relative_to, _LIBRARIES)):
            frame = frame.f_back
        code = frame.f_code
        return cls(code.co_filename, frame.f_lineno, getattr(code, "co_qualname", code.co_name))

    def __str__(self) -> str:
        return f"line {self.line} of '{self.file}', in {self.function}"


def _keeps_its_numbers(tensor: Any) -> Any:
    """Return a condition that a tensor keeps its values, allowing for the rounding of floats."""
    flat = tensor.reshape(-1).to(torch.float64 if tensor.is_floating_point() else torch.int64)
    traced = torch.tensor(flat.tolist(), dtype=flat.dtype)
    count = len(traced)
    given = torch.cat([flat, traced])[:count]
    is_same = given == traced
    if tensor.is_floating_point():
        is_same = is_same | ((given - traced).abs() <= 1e-6 + 1e-5 * traced.abs())
    return is_same.all() & (flat.shape[0] == count)


def _condition(name: str, args: Sequence[Any], kwargs: dict[str, Any], result: Any) -> Any:
    """Return a tensor that is true as long as the call would give this result, if one is needed."""
    if name in _TO_NUMBERS:
        return _keeps_its_numbers(args[0])
    if name == "__len__":
        return args[0].shape[0] == result
    if name == "unbind":
        return args[0].shape[kwargs.get("dim", args[1] if len(args) > 1 else 0)] == len(result)
    if name in _TO_TRUTH:
        truth = args[0].bool().reshape(())
    elif name == "__contains__":
        truth = (args[0] == args[1]).any()
    elif name == "allclose":
        truth = torch.isclose(*args, **kwargs).all()
    elif name == "equal" and args[0].shape == args[1].shape:
        truth = (args[0] == args[1]).all()
    else:
        return None
    return truth if result else ~truth


def _written_tensor(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if name == "embedding" and kwargs.get("max_norm") is not None:
        return args[1]
    is_in_place = name.endswith("_") and not name.endswith("__") and name != "requires_grad_"
    return args[0] if args and (is_in_place or name in _ASSIGNMENTS) else kwargs.get("out")


class Watch(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Gathers the conditions, and refuses what no condition can make right."""

    def __init__(self, owner: Any = None) -> None:
        super().__init__()
        self.conditions: dict[Place, Any] = {}
        named = owner.named_parameters() if owner is not None else ()
        self._parameters = {p.untyped_storage().data_ptr(): name for name, p in named}
        self._parameters.pop(0, None)  # All empty tensors have this address.

    def __torch_function__(
        self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        if name in _TO_HOOKS:
            raise Untraceable(f"{Place.of_caller()}, registers a hook that would not run")
        sets_data = function == torch.Tensor.data.__set__
        self._refuse_to_change(args[0] if sets_data else _written_tensor(name, args, kwargs))
        if not torch.jit.is_tracing() or not (args and isinstance(args[0], torch.Tensor)):
            return function(*args, **kwargs)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", torch.jit.TracerWarning)
            result = function(*args, **kwargs)
            condition = _condition(name, args, kwargs, result)
        if isinstance(condition, torch.Tensor):
            place = Place.of_caller()
            earlier = self.conditions.get(place)
            self.conditions[place] = condition if earlier is None else earlier & condition
        return result

    def _refuse_to_change(self, tensor: Any) -> None:
        if not isinstance(tensor, torch.Tensor) or tensor.layout != torch.strided:
            return
        if name := self._parameters.get(tensor.untyped_storage().data_ptr()):
            raise Untraceable(f"{Place.of_caller()}, changes the parameter {name!r} in place")
