"""What `onward train` is to learn, as that follows from the model and the data."""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from onward import _core, genai
from onward._cli import sessions
from onward._data import labelled, language
from onward._data.arrays import IGNORED, ArrayExamples, pieces
from onward._data.columns import Columns
from onward._data.examples import Task
from onward._data.formats import format_of
from onward._data.preparation import Interface
from onward._data.stored_arrays import Array
from onward._files import is_pipe
from onward._hub import resolve_model
from onward._model_folder import ModelFolder
from onward.errors import InvalidArgument
from onward.training._language_models import source_of

_OUTPUTS = ("logits", "last_hidden_state", "token_embeddings", "sentence_embedding")
"""Of several outputs, the first of these is the one to train on."""


@dataclass(frozen=True)
class Subject:
    """The model to train."""

    home: ModelFolder
    source: Path
    """This is its ONNX file, or the folder of its safetensors."""
    language: "_core.GenerationConfig | None"

    @classmethod
    def find(cls, arguments: argparse.Namespace) -> "Subject":
        given = str(resolve_model(arguments.model)) if is_pipe(arguments.model) else arguments.model
        home = ModelFolder.find(given, prefers_original=True)
        if home.generates():
            config = genai.Config._original(home.file or home.folder, quantize=arguments.quantize)
            if not (home.file and config._parsed.has_encoder):
                return cls(home, source_of(config._parsed), config._parsed)
        return cls(home, home.model_file(""), None)


def _repeats_tokens(examples: ArrayExamples) -> bool:
    """Return whether the labels are the tokens themselves, which the loss must then shift."""
    tokens, labels = examples.arrays.get("input_ids"), examples.labels()
    if tokens is None or labels is None or labels.shape != tokens.shape:
        return tokens is not None and labels is None
    (_, some), (_, theirs) = next(pieces(tokens)), next(pieces(labels))
    return bool(((theirs == some) | (theirs == IGNORED)).all())


def _distinct(labels: Array, most: int) -> set[float]:
    """Return the labels' values, or more than `most` of them."""
    values: set[float] = set()
    for _, piece in pieces(labels):
        values.update(np.unique(piece).tolist())
        if len(values) > most:
            break
    return values - {IGNORED}


def _of_arrays(
    arguments: argparse.Namespace, output: "_core.Port | None", classes: int, is_pretrained: bool
) -> Task:
    examples = ArrayExamples(arguments.data)
    labels, shape = examples.labels(), output["shape"] if output else None
    loss, head = "cross_entropy", None
    if arguments.loss:
        loss = arguments.loss
    elif (
        (output is None or len(shape or "abc") == 3)
        and not arguments.head
        and _repeats_tokens(examples)
    ):
        loss = "next_token"
    elif labels is not None and shape and labels.dtype.kind in "biuf":
        width = arguments.head or shape[-1]
        rank = 2 if arguments.head and arguments.pooling != "none" else len(shape)
        if len(labels.shape) == rank or (width == 1 and len(labels.shape) == rank - 1):
            loss = "bce_with_logits" if _distinct(labels, 2) <= {0, 1} else "mse"
        elif len(labels.shape) == 1 and (rank > 2 or is_pretrained):
            # Labels from 0 to k - 1 are classes of the user's own, unless the model has just k.
            values = _distinct(labels, 100_000)
            if values == set(range(len(values))) and (rank > 2 or 1 < len(values) != classes):
                head = len(values)
    return Task("fitting arrays", examples, loss, arguments.head or head, batch_size=32)


def _choose_output(arguments: argparse.Namespace, outputs: "list[_core.Port]") -> "_core.Port":
    ports = {port["name"]: port for port in outputs}
    if arguments.loss in ports:
        return ports[arguments.loss]
    if len(ports) > 1 and not arguments.model_output and not str(arguments.loss).endswith(".onnx"):
        arguments.model_output = next((name for name in _OUTPUTS if name in ports), None)
    return ports.get(arguments.model_output, outputs[0])


def read_task(arguments: argparse.Namespace, subject: Subject) -> tuple[Task, bool]:
    """Read and check all the data. Return the task, and whether the model is pretrained."""
    path: Path = arguments.data
    kind = format_of(path)
    columns = Columns(arguments.column or (), arguments.label_column)
    wishes = labelled.Wishes(columns, arguments.loss, arguments.head, arguments.max_length)
    if subject.language is not None and kind == "arrays":
        return _of_arrays(arguments, None, 0, True), True
    if subject.language is not None:
        return language.Reader(subject.language, wishes).of_path(path), True

    model = Interface.of(subject.home)
    output = _choose_output(arguments, model.outputs)
    is_pretrained, classes = _core.survey_model(
        subject.source, sessions.make_config("all"), output["name"]
    )
    if kind == "arrays":
        return _of_arrays(arguments, output, classes, is_pretrained), is_pretrained
    if kind == "text":
        raise InvalidArgument(
            f"plain text is for a language model, in a folder with its config and tokenizer; if "
            f"'{path}' is a table, name it .csv or .tsv"
        )
    own = labelled.Reader(model, classes, wishes)
    return own.of_folder(path) if path.is_dir() else own.of_table(columns.open(path)), is_pretrained
