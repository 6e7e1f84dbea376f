"""What a module may do in PyTorch that a traced graph cannot, and so is refused."""

import inspect
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch.nn.modules import module as torch_modules

from onward import errors

_FORWARD_HOOKS = ("_forward_pre_hooks", "_forward_hooks")
_BACKWARD_HOOKS = ("_backward_pre_hooks", "_backward_hooks")
_TENSOR_HOOKS = ("_backward_hooks", "_post_accumulate_grad_hooks")

_TRIALS = 32
"""A layer that is skipped once in ten runs shows in all but 3% of that many."""

BatchNorm = torch.nn.modules.batchnorm._BatchNorm


def _describe(name: str, part: Any) -> str:
    kind = type(part).__name__
    return f"the module {name!r} ({kind})" if name else f"the module {kind}"


class Hooks:
    """The hooks on some modules and their parameters, along with PyTorch's global hooks."""

    def __init__(self, *roots: Any) -> None:
        modules = [root for root in roots if isinstance(root, torch.nn.Module)]
        parts = [(_describe(*item), item[1]) for root in modules for item in root.named_modules()]
        self._forward = [(part, table) for _, part in parts for table in _FORWARD_HOOKS]
        self._forward += [(torch_modules, f"_global{table}") for table in _FORWARD_HOOKS]
        self._backward = [(*part, table) for part in parts for table in _BACKWARD_HOOKS]
        self._backward += [
            ("every module", torch_modules, f"_global{table}") for table in _BACKWARD_HOOKS
        ]
        self._backward += [
            (f"the parameter {name!r}", parameter, table)
            for root in modules
            for name, parameter in root.named_parameters()
            for table in _TENSOR_HOOKS
        ]

    def forward(self) -> list[int]:
        """Return the ids of the forward hooks. They run within the trace, and so are part of it."""
        return [number for owner, table in self._forward for number in getattr(owner, table)]

    def refuse_backward(self) -> None:
        for place, owner, table in self._backward:
            if getattr(owner, table):
                raise errors.NotImplemented(
                    f"{place} has a backward hook, which Onward would not run; remove it"
                )


def custom_functions(outputs: Iterable[Any]) -> Iterator[type]:
    """Yield each `torch.autograd.Function` that these tensors' gradients would pass through."""
    pending, seen = [output.grad_fn for output in outputs], {None}
    while pending:
        if (node := pending.pop()) in seen:
            continue
        seen.add(node)
        if isinstance(node, torch.autograd.function.BackwardCFunction):
            yield node._forward_cls
        pending.extend(earlier for earlier, _ in node.next_functions)


def describe_function(function: type) -> str:
    module = inspect.getmodule(function)
    return f"{function.__qualname__}, in '{getattr(module, '__file__', function.__module__)}'"


def refuse_changed_buffers(module: Any, before: Mapping[str, Any]) -> None:
    """Refuse a module whose buffers differ from the copies in `before`.

    A buffer that has changed shape is taken for a cache, and is allowed.
    """
    for prefix, part in module.named_modules():
        own_statistics = isinstance(part, BatchNorm) and part.training
        if own_statistics and part.track_running_stats and part.momentum is None:
            raise errors.NotImplemented(
                f"{_describe(prefix, part)} keeps a plain average; give it a momentum"
            )
        for name, buffer in part.named_buffers(prefix, recurse=False):
            old = before.get(name)
            if own_statistics or old is None or old.shape != buffer.shape:
                continue
            if not torch.equal(old.nan_to_num(), buffer.nan_to_num().to(old.dtype)):
                raise errors.NotImplemented(
                    f"{_describe(prefix, part)} changes its buffer {name!r} as it runs, and Onward "
                    "keeps no such state but BatchNorm's; train without that part"
                )


def python_random_state() -> tuple[Any, ...]:
    """Return a value that changes with each draw from Python's or numpy's global generator."""
    state: Any = np.random.get_state(legacy=False)["state"]
    return random.getstate(), [np.asarray(part).tobytes() for part in state.values()]


def _results_of_parts(module: Any, call: Callable[[], Any]) -> list[tuple[str, Any]]:
    """Return each submodule's place and output, in the order in which they finish."""
    results: list[tuple[str, Any]] = []

    def recorder(place: str) -> Callable[..., None]:
        def record(_part: Any, _inputs: Any, output: Any) -> None:
            leaves = torch.utils._pytree.tree_leaves(output)
            tensors = (x.double().nan_to_num() for x in leaves if isinstance(x, torch.Tensor))
            results.append((place, [(x.shape, x.sum().item()) for x in tensors]))

        return record

    hooks = [
        part.register_forward_hook(recorder(_describe(name, part)))
        for name, part in module.named_modules()
        if not isinstance(part, torch.jit.ScriptModule)
    ]
    try:
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            call()
    finally:
        for hook in hooks:
            hook.remove()
    return results


def refuse_python_randomness(module: Any, call: Callable[[], Any]) -> None:
    """Check a module during whose run Python's random state changed.

    The draw may have been another thread's, or have had no effect. So the module runs again with
    the same random numbers from PyTorch, and is refused only if its results then vary.
    """
    first = _results_of_parts(module, call)
    for _ in range(_TRIALS):
        for before, after in zip(first, _results_of_parts(module, call), strict=False):
            if before != after:
                raise errors.NotImplemented(
                    f"{before[0]} depends on random numbers from Python or numpy, which a trace "
                    "would fix; switch that off, or draw them with PyTorch"
                )
