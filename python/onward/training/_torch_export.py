"""From a function of PyTorch's tensors to an ONNX file."""

import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch.utils import _pytree

from onward.errors import Fail
from onward.training._torch_limits import custom_functions, describe_function
from onward.training._torch_watch import Place, Untraceable, Watch

_OPSET = 18
_DOMAIN = "ai.onward"
_ANOTHER_PATH = "gets another value from a tensor than when it was traced"

Tensors = dict[str, Any]


class _StopGradient(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, x: Any) -> Any:
        return x.clone()

    @staticmethod
    def symbolic(graph: Any, x: Any) -> Any:
        return graph.op("ai.onward::StopGradient", x).setType(x.type())


class _KeepGradientRules(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Marks where PyTorch passes no gradient, which its exporter leaves out."""

    def __torch_function__(
        self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        result = function(*args, **kwargs)
        if not (isinstance(result, torch.Tensor) and result.is_floating_point()):
            return result
        if function is torch.nn.functional.embedding and kwargs.get("padding_idx") is not None:
            is_padding = (args[0] == kwargs["padding_idx"] % len(args[1])).unsqueeze(-1)
            return torch.where(is_padding, _StopGradient.apply(result), result)
        operands = _pytree.tree_leaves((args, kwargs))
        had_gradient = any(isinstance(x, torch.Tensor) and x.requires_grad for x in operands)
        return _StopGradient.apply(result) if had_gradient and not result.requires_grad else result


def _attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """Compute scaled_dot_product_attention from parts, which the engine then fuses again."""
    if enable_gqa:
        group = int(query.shape[-3]) // int(key.shape[-3])
        key, value = (
            x.unsqueeze(-3).expand(*x.shape[:-2], group, *x.shape[-2:]).flatten(-4, -3)
            for x in (key, value)
        )
    scale = int(query.shape[-1]) ** -0.5 if scale is None else scale
    scores = query @ key.transpose(-2, -1) * scale
    mask = attn_mask
    if is_causal:
        rows, columns = (torch.arange(x.shape[-2], device=x.device) for x in (query, key))
        mask = rows.unsqueeze(1) >= columns
    if mask is not None and mask.dtype == torch.bool:
        mask = torch.where(mask, 0.0, float("-inf")).to(scores.dtype)
    weights = (scores if mask is None else scores + mask).softmax(-1)
    if attn_mask is not None:  # A query whose keys are all masked gets zeros.
        weights = torch.where(weights.isnan(), torch.tensor(0, dtype=weights.dtype), weights)
    return (torch.dropout(weights, dropout_p, True) if dropout_p > 0 else weights) @ value


class _SpellOutAttention(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """The exporter refuses heads that share their keys, and turns bfloat16 into complex128."""

    def __torch_function__(
        self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if function is not torch.nn.functional.scaled_dot_product_attention:
            return function(*args, **(kwargs or {}))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", torch.jit.TracerWarning)
            return _attention(*args, **(kwargs or {}))


class _Exported(torch.nn.Module):  # type: ignore[misc]
    """A function of tensors, whose weights are those of `owner` under the same names.

    Its results are followed by a condition for each of `places`.
    """

    def __init__(self, function: Callable[..., Sequence[Any]], owner: Any) -> None:
        super().__init__()
        self.function = function
        self.places: list[Place] = []
        for table in ("_modules", "_parameters", "_buffers") if owner is not None else ():
            self.__dict__[table] = getattr(owner, table)

    def forward(self, *tensors: Any) -> tuple[Any, ...]:
        watch = Watch(self)
        with torch.enable_grad(), _SpellOutAttention(), _KeepGradientRules(), watch:
            results = self.function(*tensors)
        for function in custom_functions(results):
            if function is not _StopGradient:
                raise Untraceable(
                    f"the backward method of {describe_function(function)}, would not run"
                )
        self.places = list(watch.conditions)
        return *results, *watch.conditions.values()


@dataclass(frozen=True)
class Trace:
    initializers: set[str]
    has_assertions: bool
    digest: int
    """Two traces have the same digest if they compute their results in the same way."""


def failed_place(error: Exception) -> str | None:
    """Return the place in the user's code whose assertion raised this error, if any."""
    found = re.search(rf"(line \d+ of .*), {_ANOTHER_PATH}", str(error))
    return found[1] if found else None


def _digest(graph: Any) -> int:
    """Hash a graph.

    The names of values are left out, since the exporter numbers them. Whether Dropout and BatchNorm
    are on is left out too, since the engine switches those itself.
    """
    known = {each.name: hash(each.name) for each in (*graph.input, *graph.initializer)}
    for node in graph.node:
        if node.op_type in ("Dropout", "Identity"):
            known[node.output[0]] = known.get(node.input[0], 0)
            continue
        attributes = [
            each.SerializeToString()
            for each in node.attribute
            if not each.HasField("g") and each.name != "training_mode"
        ]
        own = hash((node.op_type, *attributes, *map(known.get, node.input)))
        known |= {name: hash((own, i)) for i, name in enumerate(node.output)}
    return hash(tuple(known.get(output.name) for output in graph.output))


def _assert_conditions(path: Path, places: Sequence[Place]) -> Trace:
    """Turns the file's last outputs into assertions."""
    import onnx  # PyTorch's exporter has already imported it.

    model = onnx.load(path, load_external_data=False)
    graph = model.graph
    for place in reversed(places):
        condition = graph.output.pop().name
        message = f"line {{}} of '{place.file}', in {place.function}, {_ANOTHER_PATH}"
        graph.node.append(
            onnx.helper.make_node(
                "Assert",
                [condition],
                [f"{condition}/asserted_{len(graph.output)}"],
                domain=_DOMAIN,
                line=place.line,
                message=message.encode(errors="replace"),
            )
        )
    if places:
        if all(opset.domain != _DOMAIN for opset in model.opset_import):
            model.opset_import.add(domain=_DOMAIN, version=1)
        path.write_bytes(model.SerializeToString())
    return Trace({each.name for each in graph.initializer}, bool(places), _digest(graph))


def cannot_export(what: str, error: Exception) -> Fail:
    reason = str(error).partition("\n")[0].partition("  [Caused by")[0]
    return Fail(f"PyTorch cannot export the {what}: {reason}; change that part of it")


def export(
    function: Callable[..., Sequence[Any]],
    owner: Any,
    inputs: Tensors,
    outputs: list[str],
    axes: Mapping[str, Any],
    path: Path,
) -> Trace:
    """Export with the tracing exporter, which keeps names, Dropout and BatchNorm as they are."""
    module = _Exported(function, owner)
    try:
        # On a failure, the exporter would print the whole trace.
        with warnings.catch_warnings(), mock.patch.object(torch._C, "_jit_onnx_log", create=True):
            warnings.simplefilter("ignore", DeprecationWarning)
            warnings.filterwarnings("ignore", message=".*(padding_idx|dynamic axes|track_running)")
            torch.onnx.export(
                module,
                tuple(inputs.values()),
                str(path),
                dynamo=False,
                input_names=list(inputs),
                output_names=outputs,
                dynamic_axes={k: {i: f"{k}_{i}" for i in axes[k]} for k in inputs},
                opset_version=_OPSET,
                training=torch.onnx.TrainingMode.PRESERVE,
                do_constant_folding=False,
                autograd_inlining=False,
            )
    except (AssertionError, RuntimeError, TypeError, ValueError) as error:
        raise cannot_export(path.stem, error) from error
    return _assert_conditions(path, module.places)
