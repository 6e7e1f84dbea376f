"""Train a model on the examples in a file."""

import argparse
import math
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TextColumn

import onward
from onward import _core, training
from onward._cli import data_check, dataset, history, train_files, train_options
from onward._cli.output import note, plain, print_json
from onward._cli.run_record import RunRecord
from onward._hub import resolve_model
from onward.errors import Error, InvalidArgument
from onward.training._parallel import note_failure

add_arguments = train_options.add_arguments

_USUAL_BATCH_SIZE = 32
_TRACED_BATCHES = 20


def _fixed_batch_size(model: Path) -> int | None:
    shapes = (port["shape"] for port in _core.summarize(model)["inputs"] if not port["has_default"])
    return next((shape[0] for shape in shapes if shape and isinstance(shape[0], int)), None)


class _Run:
    """One run of the training loop.

    With several ranks, each reads all the data, but only the first prints and writes.
    """

    def __init__(self, arguments: argparse.Namespace, parallel: training.Parallel | None) -> None:
        self.parallel = parallel
        self.is_first = parallel is None or parallel.rank == 0
        model = resolve_model(arguments.model)
        train_files.fill_in_names(arguments, model)
        if self.is_first:
            train_files.check(arguments, model, parallel._stages if parallel else 1)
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
        engine = self.trainer._ready()
        arrays = dataset.fit_to_inputs(arrays, engine.inputs())
        self._record = RunRecord(
            dataset.fingerprints(arrays), held_out, size, arguments.accumulation_steps
        )
        if arguments.resume:
            self._resume(arguments.resume)
        self.data = dataset.Dataset(arrays, held_out, size, engine.seed(), whole_only=bool(fixed))
        data_check.check_rows(
            arguments.data,
            arrays,
            engine,
            lambda row: self._own_part(self.data.repeating(row)),
            ignores_labels=arguments.loss == "cross_entropy",
            may_overflow=arguments.precision == "fp16",
        )
        self.history = history.History(arguments.log, self.trainer.batches)
        self.summary: history.Record = {}
        self.saved_at = self.trainer.batches
        self.failure: Exception | None = None
        self._is_stopping = False
        self._last_traced = self.trainer.batches + _TRACED_BATCHES

    def _resume(self, checkpoint: Path) -> None:
        engine = self.trainer._ready()
        own_seed = engine.seed()
        self.trainer.load_checkpoint(checkpoint)
        if not self.is_first:
            return
        earlier = RunRecord.read(checkpoint)
        if earlier and (difference := self._record.difference_from(earlier)):
            raise InvalidArgument(
                f"cannot resume from '{checkpoint}', since its run had {difference}; "
                "give the same again, or start a new run from that one's model"
            )
        done, total = self.trainer.batches, self.arguments.epochs * self.epoch_batches
        if done > total:
            raise InvalidArgument(
                f"'{checkpoint}' has had {done} batches, and this run has only {total}; "
                "raise --epochs, and give the data and --batch-size that it began with"
            )
        if not earlier:
            note(f"'{checkpoint}' does not record its data or batch size; they must be as before")
        if self.arguments.seed is not None and engine.seed() != own_seed:
            note("The run goes on with the seed that it began with, and not with this --seed")
        if done == total:
            note(f"'{checkpoint}' has had all its {total} batches; raise --epochs to train more")

    def _from_all(self, call: str, own: Any) -> list[Any]:
        return self.parallel._exchange(call, own) if self.parallel else [own]

    def _own_part(self, batch: dataset.Arrays) -> dataset.Arrays:
        return self.parallel.shard(batch) if self.parallel else batch

    def _require_same_data(self, arrays: dataset.Arrays, division: list[int]) -> None:
        if self.parallel is None:
            return
        facts = self._from_all("the reading of the data", [dataset.fingerprints(arrays), division])
        for rank, theirs in enumerate(facts):
            if theirs != facts[0]:
                what = "data" if theirs[1] == facts[0][1] else "data, batch sizes or epochs"
                raise InvalidArgument(
                    f"ranks 0 and {rank} have different {what}; give all the same file and flags"
                )

    def ask_to_stop(self, number: int, _frame: object) -> None:
        """Stop after this batch, so that the log is complete. A second Ctrl-C does not wait."""
        if self._is_stopping and number == signal.SIGINT:
            raise KeyboardInterrupt
        self._is_stopping = True

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """If printing or logging fails, hold the error back until all ranks can stop.

        Only the first rank reports, but all must save the checkpoint together.
        """
        try:
            yield
        except (OSError, Error) as error:
            self.failure = self.failure or error
            self._is_stopping = True

    def save(self) -> None:
        self.trainer._ready().save_checkpoint(self.arguments.checkpoint, self._record.to_json())
        self.saved_at = self.trainer.batches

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
                        raise self.failure or KeyboardInterrupt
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
        with self._reporting():
            self.history.add(record | {"loss": loss, "lr": rate, "grad_norm": trainer.grad_norm})
        if trainer.batches % (self.arguments.checkpoint_every or math.inf) == 0:
            self.save()
        if trainer.batches == self._last_traced:
            with self._reporting():
                trainer.end_profiling(self.arguments.trace)
        return loss

    def _end_epoch(self, epoch: int, loss: float) -> None:
        self.save()
        figures = self._validate()
        self.summary = {"loss": loss, **figures}
        with self._reporting():
            if figures:
                self.history.add({"epoch": epoch + 1, "batch": self.trainer.batches, **figures})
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


@contextmanager
def _stopping_on_signals(run: _Run) -> Iterator[None]:
    numbers = [signal.SIGINT, signal.SIGTERM]
    # Windows has no SIGHUP, and under nohup it is meant to be ignored.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    handlers = {number: signal.signal(number, run.ask_to_stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _save_what_was_learnt(run: _Run) -> None:
    """Save a checkpoint, and raise nothing, so that the error that ended the run is reported."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    batches, path = run.trainer.batches, run.arguments.checkpoint
    try:
        if batches > run.saved_at:
            run.save()
        outcome = f"and saved '{path}'. Add --resume to go on."
    except Error as error:
        outcome = f"but could not save what followed batch {run.saved_at}: {error}"
    if run.is_first and batches > 0:
        with suppress(OSError):
            note(f"Stopped after batch {batches}, {outcome}")


def _train(run: _Run, arguments: argparse.Namespace) -> None:
    with _stopping_on_signals(run):
        try:
            run.train()
        except BaseException:
            _save_what_was_learnt(run)
            raise
    run.trainer.export(arguments.output)
    run.trainer.end_profiling(arguments.trace)
    if arguments.export_stages:
        run.trainer.export_stages(arguments.export_stages)
    if arguments.plot:
        run.history.plot(arguments.plot)
    if run.failure:
        raise run.failure
    if arguments.json:
        files = {"output": str(arguments.output), "checkpoint": str(arguments.checkpoint)}
        print_json({"steps": run.trainer.steps, **history.finite(run.summary), **files})
    elif run.is_first:
        print(f"Wrote '{plain(str(arguments.output))}' after {run.trainer.steps} steps")
