"""From a torch.nn.Module and a loss function to ONNX files, and the weights back again."""

import inspect
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils import _pytree

from onward.errors import Fail, InvalidArgument
from onward.training._settings import LOSSES

_OPSET = 18
_LABELS = "labels"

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


class _Exported(torch.nn.Module):  # type: ignore[misc]
    """A function of tensors, whose weights are those of `owner` under the same names."""

    def __init__(self, function: Callable[..., Any], owner: Any = None) -> None:
        super().__init__()
        self.function = function
        for table in ("_modules", "_parameters", "_buffers") if owner is not None else ():
            self.__dict__[table] = getattr(owner, table)

    def forward(self, *tensors: Any) -> Any:
        with torch.enable_grad(), _KeepGradientRules():
            return self.function(*tensors)


def _export(
    module: _Exported, inputs: Tensors, outputs: list[str], axes: Mapping[str, Any], path: Path
) -> None:
    """With the tracing exporter, which keeps the names, Dropout and BatchNorm as they are."""
    try:
        with warnings.catch_warnings():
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
    except (RuntimeError, TypeError, ValueError) as error:
        reason = str(error).partition("\n")[0].partition("  [Caused by")[0]
        raise Fail(
            f"PyTorch cannot export the {path.stem}: {reason}; change that part of it"
        ) from error


def _named_outputs(result: Any) -> Tensors:
    """The tensors of a module's result: by their keys, or else as "output", "output_1", ..."""
    if isinstance(result, Mapping):
        return {str(k): x for k, x in result.items() if isinstance(x, torch.Tensor)}
    items = result if isinstance(result, tuple | list) else [result]
    named = {f"output_{i}".removesuffix("_0"): x for i, x in enumerate(items)}
    return {name: x for name, x in named.items() if isinstance(x, torch.Tensor)}


def _with_outputs(result: Any, outputs: Tensors) -> Any:
    """A result like this one, that holds these tensors."""
    if isinstance(result, Mapping):
        return type(result)(**outputs)
    return tuple(outputs.values()) if isinstance(result, tuple | list) else outputs["output"]


def _to_array(tensor: Any) -> NDArray[Any]:
    """As the engine's master copy."""
    dtype = torch.float64 if tensor.dtype == torch.float64 else torch.float32
    return np.array(tensor.detach().to("cpu", dtype).numpy())


def _names(patterns: str | Sequence[str]) -> list[str]:
    return [patterns] if isinstance(patterns, str) else list(patterns)


@dataclass
class Files:
    model: Path
    loss: Any
    output: str | None
    settings: dict[str, Any]
    """Which weights train."""
    statistics: dict[str, NDArray[Any]]
    """As they were before the export, which ran the module."""


class TorchModel:
    def __init__(
        self, module: Any, loss: Any, output: str | None, axes: Mapping[str, Sequence[int]] | None
    ) -> None:
        self._module = module
        self._loss = loss
        self._output = output
        self._axes = dict(axes or {})

    def parameters(self) -> dict[str, NDArray[Any]]:
        return {k: _to_array(p) for k, p in self._module.named_parameters() if p.requires_grad}

    def take(self, weights: Mapping[str, NDArray[Any]]) -> None:
        with torch.no_grad():
            for name, tensor in self._module.state_dict(keep_vars=True).items():
                if name in weights:
                    tensor.copy_(torch.from_numpy(weights[name]))

    @contextmanager
    def exported(self, batch: Mapping[str, Any], settings: Mapping[str, Any]) -> Iterator[Files]:
        """The files last as long as the block. The module is left as it was."""
        tensors = {
            name: x if isinstance(x, torch.Tensor) else torch.from_numpy(np.array(x))
            for name, x in batch.items()
        }
        is_own_loss = self._loss is None or (
            isinstance(self._loss, str) and self._loss not in LOSSES and ".onnx" not in self._loss
        )
        inputs = {k: x for k, x in tensors.items() if k != _LABELS or is_own_loss}
        with tempfile.TemporaryDirectory() as folder:
            model, loss = Path(folder) / "module.onnx", self._loss
            with self._in_training():
                result = self._call(inputs)
                outputs = _named_outputs(result)
                self._export_module(inputs, list(outputs), model)
                live = self._live_statistics()
            if callable(loss):
                loss = Path(folder) / "loss.onnx"
                self._export_loss(result, tensors.get(_LABELS), loss)
            del result, outputs
            yield self._files(model, loss, settings, live)

    @contextmanager
    def _in_training(self) -> Iterator[None]:
        modes = {part: part.training for part in self._module.modules()}
        buffers = [(buffer, buffer.clone()) for buffer in self._module.buffers()]
        try:
            with torch.random.fork_rng(devices=[]):
                self._module.train()
                yield
        finally:
            for part, mode in modes.items():
                part.training = mode
            with torch.no_grad():
                for buffer, before in buffers:
                    buffer.copy_(before)

    def _call(self, inputs: Tensors) -> Any:
        """By keyword where the names allow, and otherwise in the batch's order."""
        parameters = inspect.signature(self._module.forward).parameters
        takes_any = any(each.kind == each.VAR_KEYWORD for each in parameters.values())
        known = [name in parameters for name in inputs]
        if all(known) or (takes_any and any(known)):
            return self._module(**inputs)
        return self._module(*inputs.values())

    def _export_module(self, inputs: Tensors, outputs: list[str], path: Path) -> None:
        def function(*tensors: Any) -> tuple[Any, ...]:
            result = self._call(dict(zip(inputs, tensors, strict=True)))
            return tuple(_named_outputs(result).values())

        usual = {
            k: range(min(x.ndim, 1 if x.is_floating_point() else 2)) for k, x in inputs.items()
        }
        _export(_Exported(function, self._module), inputs, outputs, usual | self._axes, path)

    def _export_loss(self, result: Any, labels: Any, path: Path) -> None:
        if labels is None:
            raise InvalidArgument(f"expected the first batch to hold {_LABELS!r}, for the loss")
        outputs = {
            k: x.detach().requires_grad_(x.requires_grad) for k, x in _named_outputs(result).items()
        }
        if self._output is not None and self._output not in outputs:
            raise InvalidArgument(
                f"the module has no output {self._output!r}; expected one of {list(outputs)}"
            )

        def function(*tensors: Any) -> Any:
            given = dict(zip(outputs, tensors, strict=False))
            chosen = _with_outputs(result, given) if self._output is None else given[self._output]
            return self._loss(chosen, tensors[-1])

        inputs = {**outputs, _LABELS: labels}
        axes = {name: range(x.ndim) for name, x in inputs.items()}
        _export(_Exported(function), inputs, ["loss"], axes, path)

    def _live_statistics(self) -> dict[str, bool]:
        """For each of BatchNorm's buffers, whether its module is in training mode."""
        return {
            f"{prefix}.{name}".lstrip("."): part.training
            for prefix, part in self._module.named_modules()
            if isinstance(part, torch.nn.modules.batchnorm._BatchNorm) and part.track_running_stats
            for name in ("running_mean", "running_var")
        }

    def _files(
        self, model: Path, loss: Any, settings: Mapping[str, Any], live: dict[str, bool]
    ) -> Files:
        import onnx  # PyTorch's exporter has needed it already.

        stored = {x.name for x in onnx.load(model, load_external_data=False).graph.initializer}
        trains = {name: p.requires_grad for name, p in self._module.named_parameters()} | live
        trains = {name: value for name, value in trains.items() if name in stored}
        trainable = settings["trainable"]
        if trainable is None:
            trainable = [name for name in trains if trains[name]]
            trainable += ["head.*"] if settings["head"] else []
        frozen = _names(settings["frozen"]) + [name for name in trains if not trains[name]]
        buffers = dict(self._module.named_buffers())
        statistics = {name: _to_array(buffers[name]) for name in live if name in stored}
        return Files(
            model, loss, self._output, {"trainable": trainable, "frozen": frozen}, statistics
        )
