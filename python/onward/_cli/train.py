"""Train a model on the examples in a file."""

import argparse
import math
import os
import signal
import sys
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TextColumn

import onward
from onward import _core, training
from onward._cli import dataset, history, train_options
from onward._cli.output import plain, print_json
from onward._hub import resolve_model
from onward.errors import InvalidArgument
from onward.training._parallel import note_failure

add_arguments = train_options.add_arguments

_USUAL_BATCH_SIZE = 32
_TRACED_BATCHES = 20


def _name_files(arguments: argparse.Namespace, model: Path) -> None:
    arguments.output = arguments.output or Path(f"{model.stem}.tuned.onnx")
    given = arguments.resume if isinstance(arguments.resume, Path) else None
    arguments.checkpoint = arguments.checkpoint or given or arguments.output.with_suffix(".ckpt")
    if arguments.resume is True:
        arguments.resume = arguments.checkpoint


def _check_files(arguments: argparse.Namespace, model: Path) -> None:
    """Refuses now what would fail at the end."""
    if arguments.plot:
        history.check_plot(arguments.plot)
    taken = {arguments.data.resolve(), model.resolve()}
    for path in filter(
        None,
        (arguments.output, arguments.checkpoint, arguments.log, arguments.plot, arguments.trace),
    ):
        if (path.exists() and not path.is_file()) or not os.access(path.parent, os.W_OK | os.X_OK):
            raise InvalidArgument(f"cannot write '{path}'; name a file in a folder that exists")
        if path.resolve() in taken:
            raise InvalidArgument(
                f"'{path}' is named twice, and would be overwritten; choose another"
            )
        taken.add(path.resolve())


def _fixed_batch_size(model: Path) -> int | None:
    shapes = (port["shape"] for port in _core.summarize(model)["inputs"] if not port["has_default"])
    return next((shape[0] for shape in shapes if shape and isinstance(shape[0], int)), None)


class _Run:
    """With several ranks, each reads all the data. The first alone prints and writes."""

    def __init__(self, arguments: argparse.Namespace, parallel: training.Parallel | None) -> None:
        self.parallel = parallel
        self.is_first = parallel is None or parallel.rank == 0
        model = resolve_model(arguments.model)
        _name_files(arguments, model)
        if self.is_first:
            _check_files(arguments, model)
        else:
            arguments.json, arguments.log, arguments.plot = False, None, None
        arrays = dataset.read_examples(arguments.data)
        count = len(next(iter(arrays.values())))
        held_out = min(math.ceil(arguments.validation * count), count - 1)
        fixed = _fixed_batch_size(model)
        parts = parallel.replicas * parallel.micro_batches if parallel else 1
        size = arguments.batch_size or (fixed or 0) * parts or _USUAL_BATCH_SIZE
        self._require_same_data(arrays, [held_out, size, arguments.epochs])
        if arguments.seed is not None:
            onward.set_seed(arguments.seed)

        self.arguments = arguments
        self.epoch_batches = dataset.batch_count(count - held_out, size, whole_only=bool(fixed))
        self.trainer = train_options.make_trainer(
            arguments, model, arguments.epochs * self.epoch_batches, parallel
        )
        if arguments.resume:
            self.trainer.load_checkpoint(arguments.resume)
        engine = self.trainer._ready()
        arrays = dataset.fit_to_inputs(arrays, engine.inputs())
        self.data = dataset.Dataset(arrays, held_out, size, engine.seed(), whole_only=bool(fixed))
        self.history = history.History(arguments.log, self.trainer.batches)
        self.summary: history.Record = {}
        self._is_stopping = False
        self._last_traced = self.trainer.batches + _TRACED_BATCHES

    def _from_all(self, call: str, own: Any) -> list[Any]:
        return self.parallel._exchange(call, own) if self.parallel else [own]

    def _own_part(self, batch: dataset.Arrays) -> dataset.Arrays:
        return self.parallel.shard(batch) if self.parallel else batch

    def _require_same_data(self, arrays: dataset.Arrays, division: list[int]) -> None:
        if self.parallel is None:
            return
        facts = self._from_all("the reading of the data", [dataset.checksums(arrays), division])
        for rank, theirs in enumerate(facts):
            if theirs != facts[0]:
                what = "data" if theirs[1] == facts[0][1] else "data, batch sizes or epochs"
                raise InvalidArgument(
                    f"ranks 0 and {rank} have different {what}; give all the same file and flags"
                )

    def ask_to_stop(self, *_: object) -> None:
        """After this batch, so that the log is whole. Asked twice, it does not wait."""
        if self._is_stopping:
            raise KeyboardInterrupt
        self._is_stopping = True

    def train(self) -> None:
        columns = [
            *Progress.get_default_columns(),
            MofNCompleteColumn(),
            TextColumn("{task.fields[loss]}"),
        ]
        console = Console(stderr=True)
        with Progress(
            *columns,
            console=console,
            transient=True,
            disable=not (console.is_terminal and self.is_first),
        ) as bar:
            total = self.arguments.epochs * self.epoch_batches
            task = bar.add_task("", total=total, completed=self.trainer.batches, loss="")
            for epoch in range(self.trainer.batches // self.epoch_batches, self.arguments.epochs):
                losses = []
                for batch in self.data.training(epoch, self.trainer.batches % self.epoch_batches):
                    if any(self._from_all("the next batch", self._is_stopping)):
                        raise KeyboardInterrupt
                    losses.append(self._step(epoch, batch))
                    bar.update(
                        task,
                        advance=1,
                        description=f"Epoch {epoch + 1}",
                        loss=f"loss {losses[-1]:.4f}",
                    )
                self._end_epoch(epoch, float(np.mean(losses)))

    def _step(self, epoch: int, batch: dataset.Arrays) -> float:
        trainer, rate = self.trainer, self.trainer.learning_rate
        loss: float = trainer.train_step(self._own_part(batch))
        record = {"epoch": epoch + 1, "batch": trainer.batches, "step": trainer.steps}
        self.history.add(record | {"loss": loss, "lr": rate, "grad_norm": trainer.grad_norm})
        if trainer.batches % (self.arguments.checkpoint_every or math.inf) == 0:
            trainer.save_checkpoint(self.arguments.checkpoint)
        if trainer.batches == self._last_traced:
            trainer.end_profiling(self.arguments.trace)
        return loss

    def _end_epoch(self, epoch: int, loss: float) -> None:
        figures = self._validate()
        if figures:
            self.history.add({"epoch": epoch + 1, "batch": self.trainer.batches, **figures})
        self.trainer.save_checkpoint(self.arguments.checkpoint)
        self.summary = {"loss": loss, **figures}
        if self.is_first and not self.arguments.json:
            parts = (f"{name.replace('_', ' ')} {x:.4f}" for name, x in self.summary.items())
            print(f"Epoch {epoch + 1}: {', '.join(parts)}", flush=True)

    def _validate(self) -> dict[str, float]:
        losses, sizes, hits = [], [], []
        for whole in self.data.validation():
            batch = self._own_part(whole)
            losses.append(self.trainer.eval_step(batch))
            sizes.append(len(next(iter(whole.values()))))
            if self.arguments.loss == "cross_entropy":
                outputs = self.trainer.predict(batch)
                logits = outputs.get(self.arguments.model_output, next(iter(outputs.values())))
                is_right = logits.argmax(-1 if logits.ndim <= 3 else 1) == batch["labels"]
                hits.extend(is_right[batch["labels"] >= 0])
        right, count = np.sum(self._from_all("validation", [int(sum(hits)), len(hits)]), axis=0)
        figures = {"validation_loss": float(np.average(losses, weights=sizes))} if losses else {}
        return figures | ({"validation_accuracy": float(right / count)} if count else {})


def main(arguments: argparse.Namespace) -> None:
    parallel = train_options.make_parallel(arguments)
    job = parallel._job() if parallel else None
    try:
        _train(_Run(arguments, parallel), arguments)
    except Exception as error:
        if job is not None:
            note_failure(job, error)
        raise


def _train(run: _Run, arguments: argparse.Namespace) -> None:
    handlers = {
        each: signal.signal(each, run.ask_to_stop) for each in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        run.train()
    except KeyboardInterrupt:
        run.trainer.save_checkpoint(arguments.checkpoint)
        if run.is_first:
            print(
                f"Stopped after batch {run.trainer.batches}, and saved "
                f"'{plain(str(arguments.checkpoint))}'. Add --resume to go on.",
                file=sys.stderr,
            )
        raise
    finally:
        for each, handler in handlers.items():
            signal.signal(each, handler)
    run.trainer.export(arguments.output)
    run.trainer.end_profiling(arguments.trace)
    if arguments.export_stages:
        run.trainer.export_stages(arguments.export_stages)
    if arguments.plot:
        run.history.plot(arguments.plot)
    if arguments.json:
        files = {"output": str(arguments.output), "checkpoint": str(arguments.checkpoint)}
        print_json({"steps": run.trainer.steps, **history.finite(run.summary), **files})
    elif run.is_first:
        print(f"Wrote '{plain(str(arguments.output))}' after {run.trainer.steps} steps")
