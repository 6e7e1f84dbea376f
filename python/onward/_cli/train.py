"""Fine-tune a model on a table, a folder of pictures, conversations or text."""

import argparse
import math
import signal
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TextColumn

import onward
from onward import _core, training
from onward._cli import history, train_files, train_options, train_recipe
from onward._cli.output import counted, note, plain, print_json
from onward._cli.run_record import RunRecord, flags_of
from onward._cli.train_task import Subject, read_task
from onward._data.arrays import ArrayExamples
from onward._data.batches import Batches, Rows, batch_count
from onward._data.examples import Arrays
from onward._data.packages import require_for_data
from onward._plots import check_plot
from onward.errors import Error, InvalidArgument
from onward.training._language_models import export_folder
from onward.training._parallel import note_failure

add_arguments = train_options.add_arguments

_TRACED_BATCHES = 20


def _fixed_batch_size(model: Path) -> int:
    ports = [] if model.is_dir() else _core.summarize(model)["inputs"]
    shapes = (
        x["shape"]
        for x in ports
        if not x["has_default"] and not x["name"].startswith(("past", "use_"))
    )
    return next((shape[0] for shape in shapes if shape and isinstance(shape[0], int)), 0)


def _earlier_flags(checkpoint: Path) -> dict[str, Any]:
    """Return the flags that a checkpoint's run had, as far as it tells."""
    record = RunRecord.read(checkpoint)
    if _core.read_checkpoint_header(checkpoint)[0] > 1:
        return record.flags if record else {}
    return train_recipe.FIRST_RELEASE


class _Run:
    """One run of the training loop.

    With several ranks, each reads all the data, but only the first prints and writes.
    """

    def __init__(self, arguments: argparse.Namespace, parallel: training.Parallel | None) -> None:
        self.parallel = parallel
        self.is_first = parallel is None or parallel.rank == 0
        self.arguments = arguments
        self._console = Console(stderr=True)
        self._is_watched = self._console.is_terminal and self.is_first
        if arguments.plot and self.is_first:
            check_plot(arguments.plot)
        require_for_data(arguments.model, arguments.data)
        self.model = Subject.find(arguments)
        train_files.fill_in_names(arguments, self.model)
        if arguments.resume:
            own = _earlier_flags(arguments.resume) if self.is_first else None
            train_recipe.fill(arguments, self._from_all("the reading of the checkpoint", own)[0])
            train_files.fill_in_names(arguments, self.model)
        if self.is_first:
            train_files.check(arguments, self.model, parallel._stages if parallel else 1)
        else:
            arguments.json, arguments.log, arguments.plot = False, None, None
        with self._console.status("Reading the data") if self._is_watched else nullcontext():
            self.task, is_pretrained = read_task(arguments, self.model)
        fixed = _fixed_batch_size(self.model.source)
        fixed *= parallel.replicas * parallel.micro_batches if parallel else 1
        held_out = train_recipe.choose(
            arguments, self.model, self.task, fixed, is_pretrained=is_pretrained
        )
        self._make_trainer(held_out, whole_only=bool(fixed))
        steps = arguments.epochs * self.epoch_batches // arguments.accumulation_steps
        self.recipe = train_recipe.describe(arguments, self.task, self.trainer, held_out, steps)
        self.history = history.History(arguments.log, self.trainer.batches)
        self.summary: history.Record = {}
        self.saved_at = self.trainer.batches
        self.failure: Exception | None = None
        self._is_stopping = False
        self._last_traced = self.trainer.batches + _TRACED_BATCHES

    def _make_trainer(self, held_out: int, *, whole_only: bool) -> None:
        arguments, examples, size = self.arguments, self.task.examples, self.arguments.batch_size
        self._require_same(
            "data, batch sizes or epochs", [len(examples), held_out, size, arguments.epochs]
        )
        if arguments.seed is not None:
            onward.set_seed(arguments.seed)
        self.epoch_batches = batch_count(len(examples) - held_out, size, whole_only=whole_only)
        self.trainer = train_options.make_trainer(
            arguments, self.model, arguments.epochs * self.epoch_batches, self.parallel
        )
        engine = self.trainer._ready()
        if isinstance(examples, ArrayExamples):
            examples.fit(
                engine.inputs(), ignores_labels=arguments.loss in ("cross_entropy", "next_token")
            )
        self._require_same("data", examples.fingerprints())
        self._record = RunRecord(
            examples.fingerprints(),
            held_out,
            size,
            arguments.accumulation_steps,
            flags_of(arguments),
        )
        if arguments.resume:
            self._resume(arguments.resume)
        self.data = Batches(
            examples, held_out, size, engine.seed(), self._own_rows, whole_only=whole_only
        )
        if isinstance(examples, ArrayExamples):
            examples.check_rows(
                engine, self.data.repeating, may_overflow=arguments.precision == "fp16"
            )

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

    def _own_rows(self, rows: Rows) -> Rows:
        own: Rows = self.parallel.shard({"rows": rows})["rows"] if self.parallel else rows
        return own

    def _require_same(self, what: str, own: Any) -> None:
        facts = self._from_all("the reading of the data", own)
        for rank, theirs in enumerate(facts):
            if theirs != facts[0]:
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
        if self.is_first and not self.arguments.json:
            with self._reporting():
                for name, value in self.recipe.items():
                    print(plain(f"{name + ':':10}{value}"), flush=True)
        with Progress(
            *columns, console=self._console, transient=True, disable=not self._is_watched
        ) as bar:
            total = self.arguments.epochs * self.epoch_batches
            task = bar.add_task("", total=total, completed=self.trainer.batches, loss="")
            for epoch in range(self.trainer.batches // self.epoch_batches, self.arguments.epochs):
                losses = []
                for batch, _ in self.data.training(
                    epoch, self.trainer.batches % self.epoch_batches
                ):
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

    def _step(self, epoch: int, batch: Arrays) -> float:
        trainer, rate = self.trainer, self.trainer.learning_rate
        loss: float = trainer.train_step(batch)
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
        losses, sizes, right, count = [], [], 0, 0
        for batch, size in self.data.validation():
            losses.append(self.trainer.eval_step(batch))
            sizes.append(size)
            if self.arguments.loss == "cross_entropy":
                outputs = self.trainer.predict(batch)
                logits = outputs.get(self.arguments.model_output, next(iter(outputs.values())))
                is_right = logits.argmax(-1 if logits.ndim <= 3 else 1) == batch["labels"]
                right += int(is_right.sum())
                count += int((batch["labels"] >= 0).sum())
        right, count = np.sum(self._from_all("validation", [right, count]), axis=0)
        figures = {"validation_loss": float(np.average(losses, weights=sizes))} if losses else {}
        return figures | ({"validation_accuracy": float(right / count)} if count else {})

    def write_result(self) -> None:
        engine, output = self.trainer._ready(), self.arguments.output
        if self.arguments.writes == "adapter":
            engine.save_adapter(output)
        elif self.arguments.writes == "folder" and self.model.language is not None:
            export_folder(self.model.language, output, engine.export, self.parallel)
        else:
            engine.export(output, self.task.metadata)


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
    run.write_result()
    run.trainer.end_profiling(arguments.trace)
    if arguments.export_stages:
        run.trainer.export_stages(arguments.export_stages)
    if arguments.plot:
        run.history.plot(arguments.plot)
    if run.failure:
        raise run.failure
    if arguments.json:
        files = {"output": str(arguments.output), "checkpoint": str(arguments.checkpoint)}
        print_json(
            {
                "steps": run.trainer.steps,
                **history.finite(run.summary),
                **files,
                "recipe": run.recipe,
            }
        )
    elif run.is_first:
        print(plain(f"Wrote {arguments.output} after {counted(run.trainer.steps, 'step')}."))
