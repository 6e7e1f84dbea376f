"""From a torch.nn.Module and a loss function to ONNX files, and the weights back again."""

import copy
import inspect
import itertools
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from onward.errors import InvalidArgument
from onward.training._settings import LOSSES
from onward.training._sources import is_model_name
from onward.training._torch_export import Tensors, Trace, cannot_export, export
from onward.training._torch_limits import (
    BatchNorm,
    Hooks,
    python_random_state,
    refuse_changed_buffers,
    refuse_python_randomness,
)
from onward.training._torch_watch import Untraceable, Watch

_LABELS = "labels"


def _named_outputs(result: Any) -> Tensors:
    """Name the tensors of a module's result, by their keys or as "output", "output_1", ..."""
    if isinstance(result, Mapping):
        return {str(k): x for k, x in result.items() if isinstance(x, torch.Tensor)}
    items = result if isinstance(result, tuple | list) else [result]
    named = {f"output_{i}".removesuffix("_0"): x for i, x in enumerate(items)}
    return {name: x for name, x in named.items() if isinstance(x, torch.Tensor)}


def _with_outputs(result: Any, outputs: Tensors) -> Any:
    """Return a result with the same structure, which holds these tensors."""
    if isinstance(result, Mapping):
        return type(result)(**outputs)
    return tuple(outputs.values()) if isinstance(result, tuple | list) else outputs["output"]


def as_tensors(batch: Mapping[str, Any]) -> Tensors:
    return {
        name: x if isinstance(x, torch.Tensor) else torch.from_numpy(np.array(x))
        for name, x in batch.items()
    }


def _to_array(tensor: Any) -> NDArray[Any]:
    """Convert a weight to the type of the engine's master copy."""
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
    """These are the trainer's settings that say which weights train."""
    statistics: dict[str, NDArray[Any]]
    """These are BatchNorm's statistics from before the export, which ran the module."""
    trace: Trace
    has_assertions: bool
    """This says whether the trace of the model or of the loss has an assertion."""


class TorchModel:
    def __init__(
        self, module: Any, loss: Any, output: str | None, axes: Mapping[str, Sequence[int]] | None
    ) -> None:
        self._module = module
        self._loss = loss
        self._output = output
        self._axes = dict(axes or {})
        self._is_training = True
        self._input_names: list[str] = []
        self._traced_loss: bytes | None = None

    def parameters(self) -> dict[str, NDArray[Any]]:
        return {k: _to_array(p) for k, p in self._module.named_parameters() if p.requires_grad}

    def take(self, weights: Mapping[str, NDArray[Any]]) -> None:
        with torch.no_grad():
            for name, tensor in self._module.state_dict(keep_vars=True).items():
                if name in weights:
                    tensor.copy_(torch.from_numpy(weights[name]))

    def predict_untraced(self, batch: Mapping[str, Any]) -> dict[str, NDArray[Any]] | None:
        """Run the module itself on a batch that lacks the labels which its first trace needs."""
        if _LABELS in batch or not (callable(self._loss) or self._is_own_loss):
            return None
        with self.in_evaluation()._in_own_mode(), torch.no_grad():
            outputs = _named_outputs(self._call(as_tensors(batch)))
        return {
            k: _to_array(x) if x.is_floating_point() else x.cpu().numpy()
            for k, x in outputs.items()
        }

    @property
    def _is_own_loss(self) -> bool:
        return self._loss is None or (
            isinstance(self._loss, str)
            and self._loss not in LOSSES
            and not is_model_name(self._loss)
        )

    def in_evaluation(self) -> "TorchModel":
        """Return a model of the same module, which is traced in evaluation mode."""
        other = copy.copy(self)
        other._is_training = False
        return other

    def hooks(self) -> Hooks:
        return Hooks(self._module, self._loss)

    @contextmanager
    def holding(self, weights: Mapping[str, NDArray[Any]]) -> Iterator[None]:
        """The module has these weights for as long as the block lasts."""
        tensors = self._module.state_dict(keep_vars=True)
        own = {name: tensor.data for name, tensor in tensors.items() if name in weights}
        try:
            for name, data in own.items():
                tensors[name].data = torch.from_numpy(weights[name]).to(data, copy=True)
            yield
        finally:
            for name, data in own.items():
                tensors[name].data = data

    @contextmanager
    def exported(self, batch: Mapping[str, Any], settings: Mapping[str, Any]) -> Iterator[Files]:
        """Export the module to files that last as long as the block, and leave it as it was."""
        tensors = as_tensors(batch)
        names = [name for name in tensors if name != _LABELS or self._is_own_loss]
        # The module may take them by position, and a later batch may have another order.
        if set(names) != set(self._input_names):
            self._input_names = names
        inputs = {name: tensors[name] for name in self._input_names}
        with tempfile.TemporaryDirectory() as folder:
            model, loss = Path(folder) / "module.onnx", self._loss
            with self._in_own_mode() as buffers:
                result = self._rehearse(inputs)
                refuse_changed_buffers(self._module, buffers)
                trace = self._export_module(inputs, list(_named_outputs(result)), model)
                live = self._live_statistics()
            has_assertions = trace.has_assertions
            if callable(loss):
                if _LABELS in tensors or self._traced_loss is None:
                    path = Path(folder) / "loss.onnx"
                    of_loss = self._export_loss(result, tensors.get(_LABELS), path)
                    has_assertions |= of_loss.has_assertions
                    self._traced_loss = path.read_bytes()
                loss = self._traced_loss
            del result
            buffers = dict(self._module.named_buffers())
            statistics = {k: _to_array(buffers[k]) for k in live if k in trace.initializers}
            chosen = self._chosen_weights(trace.initializers, settings, live)
            yield Files(model, loss, self._output, chosen, statistics, trace, has_assertions)

    @contextmanager
    def _in_own_mode(self) -> Iterator[Tensors]:
        """Put the module in this model's mode.

        Yield copies of its buffers, and restore them after.
        """
        modes = {part: part.training for part in self._module.modules()}
        tables = {part: dict(part._buffers) for part in modes}
        buffers = dict(self._module.named_buffers())
        copies = {name: buffer.clone() for name, buffer in buffers.items()}
        try:
            with torch.random.fork_rng(devices=[]):
                self._module.train(self._is_training)
                yield copies
        finally:
            self._module.train()  # This makes some layers drop what they cached for evaluation.
            for part, mode in modes.items():
                part.training = mode
                # A buffer that was replaced by one of another shape is a cache, and may stay.
                for name, old in tables[part].items():
                    if (
                        old is not None
                        and getattr(part._buffers.get(name), "shape", 0) == old.shape
                    ):
                        part._buffers[name] = old
            with torch.no_grad():
                for name, buffer in buffers.items():
                    buffer.copy_(copies[name])

    def _rehearse(self, inputs: Tensors) -> Any:
        """Runs the module without tracing it, to see what it gives."""
        state = python_random_state()
        try:
            with torch.enable_grad(), Watch(self._module):
                result = self._call(inputs)
        except Untraceable as error:
            raise cannot_export("module", error) from error
        if python_random_state() != state:
            refuse_python_randomness(self._module, lambda: self._call(inputs))
        return result

    def _call(self, inputs: Tensors) -> Any:
        """Call the module with the inputs, by name if possible and otherwise in the batch's order.

        The leading inputs are passed by position in either case, since hooks see no keyword
        arguments.
        """
        parameters = inspect.signature(self._module.forward).parameters
        takes_any = any(each.kind == each.VAR_KEYWORD for each in parameters.values())
        known = [name in parameters for name in inputs]
        if all(known) or (takes_any and any(known)):
            by_position = (k for k, each in parameters.items() if each.kind < each.VAR_POSITIONAL)
            first = list(itertools.takewhile(lambda name: name in inputs, by_position))
            rest = {name: x for name, x in inputs.items() if name not in first}
            return self._module(*(inputs[name] for name in first), **rest)
        return self._module(*inputs.values())

    def _export_module(self, inputs: Tensors, outputs: list[str], path: Path) -> Trace:
        def function(*tensors: Any) -> tuple[Any, ...]:
            result = self._call(dict(zip(inputs, tensors, strict=True)))
            return tuple(_named_outputs(result).values())

        usual = {
            k: range(min(x.ndim, 1 if x.is_floating_point() else 2)) for k, x in inputs.items()
        }
        return export(function, self._module, inputs, outputs, usual | self._axes, path)

    def _export_loss(self, result: Any, labels: Any, path: Path) -> Trace:
        if labels is None:
            raise InvalidArgument(f"expected the first batch to hold {_LABELS!r}, for the loss")
        outputs = {
            k: x.detach().requires_grad_(x.requires_grad) for k, x in _named_outputs(result).items()
        }
        if self._output is not None and self._output not in outputs:
            raise InvalidArgument(
                f"the module has no output {self._output!r}; expected one of {list(outputs)}"
            )

        def function(*tensors: Any) -> list[Any]:
            given = dict(zip(outputs, tensors, strict=False))
            chosen = _with_outputs(result, given) if self._output is None else given[self._output]
            return [self._loss(chosen, tensors[-1])]

        inputs = {**outputs, _LABELS: labels}
        axes = {name: range(x.ndim) for name, x in inputs.items()}
        return export(function, None, inputs, ["loss"], axes, path)

    def _live_statistics(self) -> dict[str, bool]:
        """Return, for each of BatchNorm's buffers, whether its module is in training mode."""
        return {
            f"{prefix}.{name}".lstrip("."): part.training
            for prefix, part in self._module.named_modules()
            if isinstance(part, BatchNorm) and part.track_running_stats
            for name in ("running_mean", "running_var")
        }

    def _chosen_weights(
        self, stored: set[str], settings: Mapping[str, Any], live: dict[str, bool]
    ) -> dict[str, Any]:
        trains = {name: p.requires_grad for name, p in self._module.named_parameters()} | live
        trains = {name: value for name, value in trains.items() if name in stored}
        trainable = settings["trainable"]
        if trainable is None and settings["lora"] is None:
            trainable = [name for name in trains if trains[name]]
            trainable += ["head.*"] if settings["head"] else []
        frozen = _names(settings["frozen"]) + [name for name in trains if not trains[name]]
        return {"trainable": trainable, "frozen": frozen}
