"""The Trainer."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from onward import _core
from onward._config import ProviderSpec, session_config
from onward._options import SessionOptions
from onward._session import NodeArg
from onward.errors import Fail, InvalidArgument
from onward.training import _user_gradients
from onward.training._language_models import export_folder, language_model, source_of
from onward.training._parallel import Parallel
from onward.training._settings import (
    LOSSES,
    Contrastive,
    CrossEntropy,
    DynamicLossScale,
    Head,
    Lora,
    NextToken,
    Optimizer,
    Schedule,
    to_json,
)
from onward.training._sources import is_model_name, to_source
from onward.training._timeline import timeline

if TYPE_CHECKING:
    from onward.training._torch import Files
    from onward.training._tracer import Evaluator, Tracer

Arrays = dict[str, NDArray[Any]]
Batch = Mapping[str, Any]
Result = TypeVar("Result")


def _is_torch_module(model: object) -> bool:
    return "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module)


def _loss_settings(loss: Any, output: str | None) -> tuple[dict[str, Any], str | bytes | None]:
    """Return the engine's "loss" and "output" settings, and the loss's graph if it is one."""
    if (
        loss is None
        or isinstance(loss, CrossEntropy | NextToken | Contrastive)
        or (isinstance(loss, str) and loss in LOSSES)
    ):
        return {"loss": loss, "output": output}, None
    if isinstance(loss, str) and not is_model_name(loss):
        if output not in (None, loss):
            raise InvalidArgument(
                f"expected the loss to be one of {', '.join(LOSSES)}, got {loss!r}; "
                "if that is an output of the model, leave `output` out"
            )
        return {"output": loss}, None
    if callable(loss):
        raise InvalidArgument("a loss function needs a torch.nn.Module; give an ONNX graph instead")
    return {"loss": "graph", "output": output}, to_source(loss)


def _lora_settings(lora: int | Lora | None, model: Any) -> Lora | None:
    if lora is None:
        return None
    lora = lora if isinstance(lora, Lora) else Lora(lora)
    if lora.path is not None:
        from onward.genai._hub import find_adapter

        lora = replace(lora, path=find_adapter(lora.path))
    name = model if isinstance(model, str | os.PathLike) else getattr(model, "name_or_path", "")
    return replace(lora, base_model=lora.base_model or os.fspath(name).removeprefix("hf://"))


def _open(
    config: _core.SessionConfig,
    settings: Mapping[str, Any],
    model: Any,
    loss: Any,
    output: str | None,
) -> _core.Trainer:
    source = to_source(model)
    of_loss, graph = _loss_settings(loss, output)
    return _core.Trainer(source, config, to_json({**settings, **of_loss}), graph)


def _open_traced(
    config: _core.SessionConfig, settings: Mapping[str, Any], files: Files
) -> _core.Trainer:
    return _open(config, {**settings, **files.settings}, files.model, files.loss, files.output)


class Trainer:
    """A model, a loss and an optimizer. Threads may share one; their calls take turns.

    Args:
        model: A path, an hf:// address, bytes, a ModelProto or a `torch.nn.Module`; or a language
            model's folder, or its name on the Hugging Face Hub.
        loss: "cross_entropy" or a `CrossEntropy`, "mse", "l1" or "bce_with_logits", which read the
            input "labels"; "next_token" or a `NextToken`, which is a language model's default;
            "contrastive" or a `Contrastive`; the name of an output that is the loss; an ONNX
            graph; or, with a module, a function of its output and the labels. None if `output` is
            the loss.
        optimizer: How the weights are updated. The default is `AdamW()`.
        output: The output that the loss or the head reads, if the model has several.
        head: A new last layer to add. Its result, "logits", is then the only output.
        lora: A `Lora`, or its rank. The model's own weights are then frozen.
        quantize: "int8" or "int4", to round a language model's safetensors as they load.
        trainable: Names or patterns of the weights to train. By default all of them train.
        frozen: Names or patterns of the weights not to train.
        schedule: How the learning rate changes from step to step.
        max_grad_norm: Scales the gradients down where their global norm is above this.
        accumulation_steps: Each update takes the mean gradient of this many batches.
        precision: "fp32", or "bf16" or "fp16" for the operands of products.
        loss_scale: A fixed scale, or a `DynamicLossScale`, which is the default in fp16.
        recompute: Saves memory by computing most activations a second time.
        extra_outputs: Steps then return a tuple: the loss, and these outputs.
        options: Threads, and your own operators and rewrites.
        providers: The providers to train on, in the form that a session takes.
        gradients: The gradients of your own operators, by names such as "com.example.Snake". Each
            is a `function(dy, *inputs, **attributes)` that returns each input's gradient or None,
            or else the name of an operator that does so.
        dynamic_axes: For a module, the axes of each input whose sizes vary. By default the first
            axis varies, and so does the second of an integer input.
        parallel: Trains on several ranks. All must then make the same calls, in the same order.
    """

    def __init__(
        self,
        model: Any,
        loss: Any = None,
        optimizer: Optimizer | None = None,
        *,
        output: str | None = None,
        head: Head | None = None,
        lora: int | Lora | None = None,
        quantize: str | None = None,
        trainable: str | Sequence[str] | None = None,
        frozen: str | Sequence[str] = (),
        schedule: Schedule | None = None,
        max_grad_norm: float | None = None,
        accumulation_steps: int = 1,
        precision: str = "fp32",
        loss_scale: float | DynamicLossScale | None = None,
        recompute: bool = False,
        extra_outputs: Sequence[str] = (),
        options: SessionOptions | None = None,
        providers: Sequence[ProviderSpec] | None = None,
        gradients: Mapping[str, Callable[..., Any] | str] | None = None,
        dynamic_axes: Mapping[str, Sequence[int]] | None = None,
        parallel: Parallel | None = None,
    ) -> None:
        if parallel is not None:
            if not isinstance(parallel, Parallel):
                raise InvalidArgument(f"expected a training.Parallel, got {parallel!r}")
            parallel._job()
        options = (options or SessionOptions())._copy()
        self._settings: dict[str, Any] = {
            "head": head,
            "lora": _lora_settings(lora, model),
            "quantize": quantize,
            "trainable": trainable,
            "frozen": frozen,
            "optimizer": optimizer,
            "schedule": schedule,
            "max_grad_norm": max_grad_norm,
            "accumulation_steps": accumulation_steps,
            "precision": precision,
            "loss_scale": loss_scale,
            "recompute": recompute,
            "extra_outputs": extra_outputs,
            "gradients": _user_gradients.register(options, gradients or {}),
            "parallel": parallel,
        }
        self._profile = _core.Profile() if options.enable_profiling else None
        self._profile_prefix = options.profile_file_prefix
        config = session_config(options, providers or options._providers)
        self._tracer: Tracer | None = None
        self._evaluator: Evaluator | None = None
        self._engine: _core.Trainer | None = None
        self._waiting: list[tuple[Arrays, bool]] = []
        self._language = language_model(model, quantize)
        if _is_torch_module(model):
            from onward.training._torch import TorchModel
            from onward.training._tracer import Evaluator, Tracer

            _core.check_training_settings(to_json(self._settings))
            self._tracer = Tracer(
                TorchModel(model, loss, output, dynamic_axes),
                self._settings,
                partial(_open_traced, config),
            )
            # A second engine could not be made by one rank alone, as `predict` would need.
            self._evaluator = Evaluator(self._tracer)
        elif self._language is not None:
            loss = "next_token" if loss is None and output is None else loss
            self._engine = _open(config, self._settings, source_of(self._language), loss, output)
        else:
            self._engine = _open(config, self._settings, model, loss, output)

    @contextmanager
    def _turn(self, *, changes: bool = False) -> Iterator[None]:
        """Make threads take turns.

        The engine does so too, but a module's engine may be replaced.
        """
        with nullcontext() if self._tracer is None else self._tracer.turn():
            if changes and self._evaluator is not None:
                self._evaluator.is_stale = True
            yield

    def _run(self, batch: Batch, work: Callable[[_core.Trainer], Result]) -> Result:
        if self._tracer is None:
            return work(self._ready(batch))
        with self._turn(changes=True):
            self._engine, result = self._tracer.run(self._ready(batch), batch, work)
        return result

    def _evaluate(self, batch: Batch | None, work: Callable[[_core.Trainer], Result]) -> Result:
        """Do work in evaluation mode. If there is no batch, the work is an export."""
        with self._turn():
            engine = self._ready(batch)
            if batch is None and self._tracer is not None:
                self._tracer.require_one_path()
            if self._evaluator is not None and self._evaluator.is_needed(engine):
                return self._evaluator.run(engine, batch, work)
            return work(engine) if batch is None else self._run(batch, work)

    def _ready(self, batch: Batch | None = None) -> _core.Trainer:
        """Return the engine. For a module, the first batch is used to export it and make one."""
        if batch is not None and not isinstance(batch, Mapping):
            raise InvalidArgument(
                f"expected a dict from inputs' names to arrays, got a {type(batch).__name__}"
            )
        if self._engine is not None:
            return self._engine
        if batch is None or self._tracer is None:
            raise Fail("the module has not been exported yet; call train_step or eval_step first")
        engine = self._tracer.first_engine(batch)
        for i, given in enumerate(self._waiting):
            try:
                engine.load_state(*given)
            except InvalidArgument:  # The next engine must still get the others.
                del self._waiting[i]
                raise
        self._engine, self._waiting = engine, []
        return engine

    def train_step(self, batch: Batch, *, loss_scale: float | None = None) -> Any:
        """Learns from a batch, and returns its loss. `loss_scale` is for this batch alone.

        In fp32, a loss or gradient that is not finite raises `errors.Fail`, and no weight changes.
        """
        scale = None if loss_scale is None else float(loss_scale)
        return _result(
            self._run(batch, lambda engine: engine.train_step(dict(batch), scale, self._profile))
        )

    def eval_step(self, batch: Batch) -> Any:
        """Return the loss, with Dropout off and BatchNorm's stored statistics. Nothing changes."""
        return _result(self._evaluate(batch, lambda engine: engine.eval_step(dict(batch))))

    def predict(self, batch: Batch) -> Arrays:
        """Return the outputs that the exported model would give. The batch needs no labels."""

        def work(engine: _core.Trainer) -> Arrays:
            names = (port["name"] for port in engine.outputs())
            return dict(zip(names, engine.predict(dict(batch)), strict=True))

        is_as_given = not (self._waiting or self._settings["head"] or self._settings["lora"])
        if self._engine is None and self._tracer and is_as_given and isinstance(batch, Mapping):
            with self._turn():
                if (outputs := self._tracer.model.predict_untraced(batch)) is not None:
                    return outputs
        return self._evaluate(batch, work)

    def gradients(self, batch: Batch) -> Arrays:
        """Return the batch's gradients as `train_step` finds them, before clipping.

        Nothing in the trainer changes.
        """
        return self._run(batch, lambda engine: engine.gradients(dict(batch)))

    def get_inputs(self) -> list[NodeArg]:
        """Describe what a batch must hold: the inputs of the model, and those of the loss."""
        ports = self._ready().inputs()
        return [NodeArg(port["name"], port["type"], port["shape"] or []) for port in ports]

    def parameters(self) -> Arrays:
        """Return a copy of each weight that trains."""
        if self._engine is None and self._tracer is not None and not self._waiting:
            return self._tracer.model.parameters()
        return self._ready().parameters()

    def _figure(self, name: str) -> float:
        if self._engine is None and name in ("steps", "batches", "skipped_steps"):
            states = (state for state, _ in reversed(self._waiting) if f"onward/{name}" in state)
            return float(next(states, {}).get(f"onward/{name}", 0))
        return self._ready().figures()[name]

    @property
    def steps(self) -> int:
        """The number of updates that have been made."""
        return int(self._figure("steps"))

    @property
    def batches(self) -> int:
        """The number of batches that `train_step` has taken. A resumed run goes on from here."""
        return int(self._figure("batches"))

    @property
    def skipped_steps(self) -> int:
        """The number of updates that were skipped because of an overflow."""
        return int(self._figure("skipped_steps"))

    @property
    def learning_rate(self) -> float:
        """The learning rate of the next update, for the weights that are in no group."""
        return self._figure("learning_rate")

    @property
    def loss_scale(self) -> float:
        """The loss scale that the next batch will use."""
        return self._figure("loss_scale")

    @property
    def grad_norm(self) -> float:
        """The global norm of the latest step's gradients, before clipping. It starts as NaN."""
        return math.nan if self._engine is None else self._figure("grad_norm")

    @property
    def parallel(self) -> Parallel | None:
        """The `Parallel` that the trainer was made with, if any."""
        given: Parallel | None = self._settings["parallel"]
        return given

    @property
    def cuts(self) -> list[list[str]]:
        """The values that end each stage of the pipeline but the last."""
        return self._ready().cuts()

    def usage(self) -> dict[str, float]:
        """Return figures about this rank alone.

        "threads" is how many it uses. "weight_bytes" and "optimizer_bytes" are the memory that it
        holds. "idle_share" is the share of the latest `train_step` that it spent waiting, and
        "micro_batches_held" is the most that it held at once in that step.
        """
        return self._ready().usage()

    def state_dict(self) -> Arrays:
        """Return a copy of all weights by name, and of everything else that resuming needs.

        With an adapter, the frozen weights under it are left out.
        """
        return self._ready().state()

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> None:
        """Load all of a state, or raise an error and load none of it.

        Unless `strict` is set, only the tensors that the trainer knows are loaded, so the state may
        hold just some weights. For a module, the state is checked with the first batch.
        """
        if not isinstance(state, Mapping) or not all(isinstance(name, str) for name in state):
            raise InvalidArgument("expected a dict from names to arrays")
        with self._turn(changes=True):
            if self._engine is None:
                arrays = {name: np.asarray(value).copy() for name, value in state.items()}
                self._waiting.append((arrays, bool(strict)))
            else:
                self._engine.load_state(dict(state), bool(strict))

    def save_checkpoint(self, path: str | os.PathLike[str]) -> None:
        """Writes `state_dict` as safetensors, whole or not at all, without frozen weights."""
        self._ready().save_checkpoint(path)

    def load_checkpoint(self, path: str | os.PathLike[str], strict: bool = True) -> None:
        """Load a file from `save_checkpoint`, as `load_state_dict` loads a state."""
        with self._turn(changes=True):
            if self._engine is None:
                self._waiting.append((_core.read_checkpoint(path), bool(strict)))
            else:
                self._engine.load_checkpoint(path, bool(strict))

    def export(
        self, path: str | os.PathLike[str], metadata: Mapping[str, str] | None = None
    ) -> None:
        """Writes the model's own graph, for inference, with the new weights and any head.

        An adapter is merged into the weights, and `metadata` is added to the file's own. A language
        model that came as a folder or a name is written as a folder, unless `path` ends in .onnx.
        """

        def write(file: str | os.PathLike[str]) -> None:
            self._evaluate(None, lambda engine: engine.export(file, dict(metadata or {})))

        if self._language is None or is_model_name(os.fspath(path)):
            write(path)
        else:
            export_folder(self._language, path, write, self.parallel)

    def save_adapter(self, folder: str | os.PathLike[str]) -> None:
        """Writes the LoRA adapter in PEFT's format, with any other weights that train."""
        self._ready().save_adapter(folder)

    def export_stages(self, folder: str | os.PathLike[str]) -> None:
        """Writes the pipeline's stages, for inference, as stage_0.onnx and so on."""
        self._evaluate(None, lambda engine: engine.export_stages(folder))

    def end_profiling(self, path: str | os.PathLike[str] | None = None) -> str:
        """Stops timing `train_step`, and writes a Chrome trace, with all ranks on one timeline.

        Returns its path, or "" if the options did not have `enable_profiling`.
        """
        if self._profile is None:
            return ""
        parallel = self.parallel
        trace = timeline(self._profile, parallel)
        target = os.fspath(path or _core.stamped_trace_path(str(self._profile_prefix)))
        self._profile = None
        try:
            if parallel is None or parallel.rank == 0:
                _core.write_trace(trace, target)
        finally:  # The other ranks wait here, and must not be left out of step by a failure.
            if parallel is not None:
                target = str(parallel._exchange("end_profiling", target)[0])
        return target

    def write_back(self) -> None:
        """Copies the weights and BatchNorm's statistics into the `torch.nn.Module`."""
        if self._tracer is None:
            raise InvalidArgument("the model is no torch.nn.Module; use export or parameters")
        if self._settings["lora"] is not None:
            raise InvalidArgument(
                "the module has no place for an adapter; use save_adapter or export"
            )
        with self._turn():
            self._tracer.model.take(self._ready().weights())


def _result(results: list[Any]) -> Any:
    loss, *outputs = results
    return (float(loss), *outputs) if outputs else float(loss)
