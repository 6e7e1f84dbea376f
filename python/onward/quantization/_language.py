"""A language model's examples: sequences of tokens, each read with an empty cache."""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from onward import _core
from onward._arrays import numpy_dtype
from onward._data import language
from onward._data.arrays import ArrayExamples
from onward._data.columns import Columns
from onward._data.examples import Arrays
from onward._data.examples import Examples as Rows
from onward._data.formats import format_of
from onward._data.labelled import Wishes
from onward.errors import InvalidArgument
from onward.genai._vocabulary import Vocabulary
from onward.quantization._examples import Data, Example, Examples, shuffled

_USUAL_TOKENS = 24 * 1024
"""More calibration gains little, and its time grows in step."""
_USUAL_LENGTH = 256
_LEAST_PIECES = 8

Tokens = NDArray[np.int64]


def _feeds(tokens: Tokens, ports: "list[_core.Port]", config: "_core.GenerationConfig") -> Arrays:
    known = dict(
        zip(config.input_names, (tokens, np.ones_like(tokens), np.arange(len(tokens))), strict=True)
    )
    feeds = {}
    for port in (port for port in ports if not port["has_default"]):
        dtype, dims = numpy_dtype(port["dtype"]), port["shape"] or []
        if port["name"] in known:
            feeds[port["name"]] = known[port["name"]][None].astype(dtype)
            continue
        open_sizes = [1, config.key_heads, 0, config.head_size] if len(dims) == 4 else [1]
        open_sizes += [0] * len(dims)
        shape = [x if isinstance(x, int) else open_sizes[i] for i, x in enumerate(dims)]
        feeds[port["name"]] = np.zeros(shape, dtype)
    return feeds


def _read_rows(
    data: Data, config: "_core.GenerationConfig", columns: Columns, max_length: int | None
) -> Rows:
    if not isinstance(data, str | os.PathLike | Mapping):
        raise InvalidArgument(
            "expected a language model's data to be a file, or a dict with the array 'input_ids'"
        )
    if isinstance(data, Mapping) or format_of(Path(data)) == "arrays":
        arrays = ArrayExamples(data if isinstance(data, Mapping) else Path(data))
        names = ["input_ids", *{"attention_mask"} & arrays.arrays.keys()]
        arrays.fit_unlabelled(
            [
                {"name": x, "type": "", "dtype": "int64", "shape": None, "has_default": False}
                for x in names
            ]
        )
        return arrays
    reader = language.Reader(config, Wishes(columns, None, None, max_length))
    return reader.of_path(Path(data)).examples


def _sequence(rows: Rows, row: int) -> Tokens:
    batch = rows.batch(np.array([row]))
    tokens: Tokens = batch["input_ids"].reshape(-1)
    return tokens[batch["attention_mask"].reshape(-1) != 0] if "attention_mask" in batch else tokens


def read_sequences(
    data: Data,
    quantizer: "_core.Quantizer",
    config: "_core.GenerationConfig",
    columns: Columns,
    max_length: int | None,
    most: int | None,
) -> Examples:
    """Without `most`, rows are taken until they have enough tokens."""
    rows = _read_rows(data, config, columns, max_length)
    sequences: list[Tokens] = []
    total = 0
    for row in shuffled(len(rows), most or _USUAL_TOKENS):
        sequences.append(_sequence(rows, row))
        total += len(sequences[-1])
        if most is None and total >= _USUAL_TOKENS:
            break
    # A short text must still give some pieces to hold out.
    length = min(max_length or _USUAL_LENGTH, config.context_length, max(total // _LEAST_PIECES, 2))
    pieces = [x[i : i + length] for x in sequences for i in range(0, len(x) - 1, length)][:most]
    # A model whose tokenizer starts each text with a token of its own goes astray without that.
    if Vocabulary(config.folder).encode("a", special=True)[:1] == [config.bos]:
        pieces = [x if x[0] == config.bos else np.append(config.bos, x)[:length] for x in pieces]
    ports = quantizer.inputs()

    def read(i: int) -> Example:
        return f"the tokens that start with {pieces[i][:5].tolist()}", _feeds(
            pieces[i], ports, config
        )

    count = sum(map(len, pieces))
    return Examples.of(len(pieces), read, f"{count:,} tokens, at most {length} at a time")


def made_up_sequences(quantizer: "_core.Quantizer", config: "_core.GenerationConfig") -> Examples:
    """Return random tokens. They are all held out."""
    count, ports = 4, quantizer.inputs()
    vocabulary = quantizer.index_limits().get(config.input_names[0], 2)

    def read(i: int) -> Example:
        tokens = np.random.default_rng(i).integers(0, vocabulary, min(64, config.context_length))
        return "generated tokens (give a text with --data)", _feeds(tokens, ports, config)

    return Examples(count, count, read)
