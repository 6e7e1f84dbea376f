"""The settings of `onward train` that its user has left open, and its account of them all."""

import argparse
import math
from typing import Any

from onward import training
from onward._cli.output import counted
from onward._cli.train_task import Subject
from onward._data.arrays import ArrayExamples
from onward._data.examples import Task
from onward._pooling import Pooling

_USUAL_STEPS = 100
"""A few examples get more epochs, until there are about this many steps."""

FIRST_RELEASE = {
    "loss": "cross_entropy",
    "schedule": "constant",
    "warmup": 0.0,
    "max_grad_norm": 0.0,
}
"""A checkpoint of format 1 was trained with these, where its command did not say otherwise."""


def fill(arguments: argparse.Namespace, defaults: dict[str, Any]) -> None:
    for name, value in defaults.items():
        if getattr(arguments, name) is None:
            setattr(arguments, name, value)


def _pooling(subject: Subject, task: Task) -> str:
    """An embedding must be trained as it is used, and a head may pool as it likes."""
    if task.loss != "contrastive":
        return "mean"
    own = Pooling.of(subject.home.pooling_folder(), has_own_pooling=False)
    return "first" if own and own.modes == ("cls",) else "mean"


def choose(
    arguments: argparse.Namespace, subject: Subject, task: Task, fixed: int, *, is_pretrained: bool
) -> int:
    """Fill in the arguments, and return how many examples are held out.

    `fixed` is the one batch size that the model allows, or 0.
    """
    has_arrays = isinstance(task.examples, ArrayExamples)
    fill(arguments, {"loss": task.loss, "head": task.head, "validation": 0.1, "optimizer": "adamw"})
    fill(
        arguments,
        {"batch_size": fixed or task.batch_size, "weight_decay": 0.0, "precision": "fp32"},
    )
    arguments.pooling = arguments.pooling or _pooling(subject, task)
    count = len(task.examples)
    held_out: int = min(math.ceil(arguments.validation * count), count - 1)
    batches = max(1, (count - held_out) // arguments.batch_size)
    # An export for one example at a time still learns from several at once.
    several = min(-(-task.batch_size // fixed), batches) if fixed and not has_arrays else 1
    fill(arguments, {"accumulation_steps": several})
    steps = max(1, batches // arguments.accumulation_steps)
    epochs = (
        1 if has_arrays or steps > 20 * _USUAL_STEPS else min(max(_USUAL_STEPS // steps, 3), 10)
    )
    fill(arguments, {"epochs": epochs, "schedule": "linear" if is_pretrained else "constant"})
    # The first step of a warm-up has a rate of 0, which a run of a few steps cannot spare.
    warms_up = is_pretrained and arguments.epochs * steps >= 10
    fill(arguments, {"warmup": 0.1 if warms_up else 0.0, "max_grad_norm": float(is_pretrained)})
    return held_out


def describe(
    arguments: argparse.Namespace, task: Task, trainer: training.Trainer, held_out: int, steps: int
) -> dict[str, str]:
    engine = trainer._ready()
    trained = f"{engine.parameter_count():,} weights"
    if arguments.lora or arguments.adapter:
        trained += " of an adapter" + (f" of rank {arguments.lora}" if arguments.lora else "")
    if arguments.head:
        place = "in place of" if engine.figures()["replaced_layer"] else "after"
        trained += f", with a new head of {arguments.head} outputs {place} the model's last layer"
    rate = f"{arguments.optimizer} at {engine.figures()['peak_learning_rate']:g}"
    if arguments.head and arguments.lr is None and engine.figures()["peak_learning_rate"] != 1e-3:
        rate += " (the head at 0.001)"
    rate += f", {arguments.schedule}" + (
        f" after {arguments.warmup:.0%} of warm-up" * bool(arguments.warmup)
    )
    if arguments.max_grad_norm:
        rate += f", with gradients clipped to {arguments.max_grad_norm:g}"
    epochs = counted(arguments.epochs, "epoch")
    size = arguments.batch_size * arguments.accumulation_steps
    return {
        "Task": task.name,
        "Examples": f"{len(task.examples):,}, with {held_out:,} held out",
        **task.facts,
        "Trains": trained,
        "Loss": arguments.loss,
        "Rate": rate,
        "Steps": f"{steps:,} in {epochs}, with up to {size} examples each",
    }
