"""Tracing a module again when needed, so that its engine keeps computing what the module does."""

import os
import threading
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from onward import _core, errors
from onward.training._settings import SGD
from onward.training._torch import Files, TorchModel, as_tensors
from onward.training._torch_export import failed_place

Batch = Mapping[str, Any]
Result = TypeVar("Result")


_NOT_TRAINING = {"trainable": None, "frozen": (), "optimizer": SGD(0), "accumulation_steps": 1}
"""These settings suit any module, and give an engine no state but its weights."""


class _OtherWeights(errors.NotImplemented):
    """A new trace does not train the weights that the old one did."""


class Tracer:
    def __init__(
        self,
        model: TorchModel,
        settings: Mapping[str, Any],
        open_engine: Callable[[Mapping[str, Any], Files], _core.Trainer],
    ) -> None:
        self.model = model
        self._settings = settings
        self._open_engine = open_engine
        self._hooks = model.hooks()
        self._traced_hooks: list[int] = []
        self._digest = 0
        self._example: Batch = {}
        self._has_assertions = False
        self._parting: str | None = None
        self._locks: dict[int, threading.RLock] = {}

    def turn(self) -> threading.RLock:
        """Return this process's own lock. After a fork, another thread may hold the parent's."""
        return self._locks.setdefault(os.getpid(), threading.RLock())

    def _trace(self, batch: Batch) -> tuple[_core.Trainer, Files]:
        self._hooks = self.model.hooks()
        self._hooks.refuse_backward()
        with self.model.exported(batch, self._settings) as files:
            self._has_assertions |= files.has_assertions
            return self._open_engine(self._settings, files), files

    def first_engine(self, batch: Batch) -> _core.Trainer:
        engine, files = self._trace(batch)
        if files.statistics:
            engine.load_state(files.statistics, False)
        self._traced_hooks, self._digest = self._hooks.forward(), files.trace.digest
        self._example = {name: x.clone() for name, x in as_tensors(batch).items()}
        return engine

    def _next_engine(self, old: _core.Trainer, batch: Batch) -> tuple[_core.Trainer, int]:
        """Trace again, and go on from the old engine's state, which may affect the path too."""
        with self.model.holding(old.weights()):
            engine, files = self._trace(batch)
        state = old.state()
        # Without moments, the state does not show which weights train.
        if engine.weights().keys() != old.weights().keys() or (
            engine.parameters().keys() != old.parameters().keys()
        ):
            raise _OtherWeights("the module now uses other weights; make a new Trainer for it")
        engine.load_state(state, True)
        return engine, files.trace.digest

    def run(
        self, engine: _core.Trainer, batch: Batch, work: Callable[[_core.Trainer], Result]
    ) -> tuple[_core.Trainer, Result]:
        """Do the work, and return the engine that did it: a new one, if the old did not suit."""
        self._hooks.refuse_backward()
        if self._hooks.forward() != self._traced_hooks:
            engine, digest = self._next_engine(engine, batch)
            result = work(engine)
            self._traced_hooks, self._digest = self._hooks.forward(), digest
            return engine, result
        try:
            return engine, work(engine)
        except errors.InvalidArgument as error:
            # A wrong shape may be noticed before the assertion that would have explained it. One
            # rank cannot trace again by itself.
            if not self._has_assertions or self._settings["parallel"] is not None:
                raise
            failure = error
        return self._run_on_new_path(engine, batch, work, failure)

    def _run_on_new_path(
        self,
        old: _core.Trainer,
        batch: Batch,
        work: Callable[[_core.Trainer], Result],
        failure: errors.InvalidArgument,
    ) -> tuple[_core.Trainer, Result]:
        place = failed_place(failure)
        try:
            engine, digest = self._next_engine(old, batch)
            result = work(engine)
        except Exception as error:
            if place is None:
                raise failure from None
            if isinstance(error, _OtherWeights):
                reason = f"{place}, takes this batch along a path with other weights"
            elif unsteady := failed_place(error):
                reason = f"{unsteady}, reads a value that is random, or is another in evaluation"
            else:
                raise
            raise errors.NotImplemented(
                f"{reason}, which no trace can follow; keep to tensors there, as with torch.where"
            ) from None
        if digest != self._digest:
            self._parting = place or "a place that depends on a shape"
        return engine, result

    def for_evaluation(self, engine: _core.Trainer) -> "tuple[Tracer, _core.Trainer] | None":
        """Return a tracer and an engine for the module in evaluation mode.

        Return None if that mode changes only Dropout and BatchNorm, which any engine can switch.
        """
        tracer = Tracer(
            self.model.in_evaluation(), {**self._settings, **_NOT_TRAINING}, self._open_engine
        )
        # On several ranks, gathering the weights would need them all to be in this call.
        is_parallel = self._settings["parallel"] is not None
        with self.model.holding({} if is_parallel else engine.weights()):
            with tracer.model.exported(self._example, tracer._settings) as files:
                if files.trace.digest == self._digest:
                    return None
            if is_parallel:
                raise errors.NotImplemented(
                    "the module has layers besides Dropout and BatchNorm that act only in "
                    "training, and with `parallel` those cannot be switched off; call write_back, "
                    "and evaluate or export the module itself"
                )
            return tracer, tracer.first_engine(self._example)

    def require_one_path(self) -> None:
        if self._parting is not None:
            raise errors.NotImplemented(
                f"the module has taken several paths at {self._parting}, and a file would "
                "hold only the latest; call write_back, and save the module itself"
            )


class Evaluator:
    """Evaluates a module that has layers which act only in training, with a trace of its own."""

    def __init__(self, tracer: Tracer) -> None:
        self._training = tracer
        self._is_decided = False
        self._own: tuple[Tracer, _core.Trainer] | None = None
        self.is_stale = True
        """This is true if the weights may have changed since the evaluator's engine took them."""

    def is_needed(self, trained: _core.Trainer) -> bool:
        if not self._is_decided:
            self._own, self._is_decided = self._training.for_evaluation(trained), True
        return self._own is not None

    def run(
        self, trained: _core.Trainer, batch: Batch | None, work: Callable[[_core.Trainer], Result]
    ) -> Result:
        """Do the work on the evaluation engine. If there is no batch, the work is an export."""
        assert self._own is not None
        tracer, engine = self._own
        if self.is_stale:
            engine.load_state(trained.weights(), False)
            self.is_stale = False
        if batch is None:
            tracer.require_one_path()
            return work(engine)
        engine, result = tracer.run(engine, batch, work)
        self._own = tracer, engine
        return result
