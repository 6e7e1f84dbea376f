"""Turning texts into an encoder's inputs."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from onward import _extras
from onward._text_files import read_object
from onward.genai._vocabulary import Vocabulary, compile_tokenizer

TEXT_INPUTS = {"input_ids", "attention_mask", "token_type_ids", "position_ids"}
"""An encoder takes the first of these, and no input that is not among them."""
_USUAL_LENGTH = 512

Text = str | tuple[str, str]


def _longest_input(folder: Path, about: Path) -> int:
    """Return the least of the limits that the model's files give."""
    config = read_object(folder / "config.json")
    positions = config.get("max_position_embeddings")
    # RoBERTa and its kin start their positions at 2.
    if positions in (514, 8194):
        positions -= 2
    limits = [
        read_object(about / "sentence_bert_config.json").get("max_seq_length"),
        read_object(folder / "tokenizer_config.json").get("model_max_length"),
        positions,
    ]
    return min((x for x in limits if isinstance(x, int) and 8 <= x < 2**20), default=_USUAL_LENGTH)


def padded(
    rows: Sequence[tuple[Sequence[int], Sequence[int]]], pad: int, length: int = 0
) -> dict[str, NDArray[Any]]:
    """Take each row's tokens and their types, and pad on the right to the longest, or `length`."""
    lengths = np.array([len(tokens) for tokens, _ in rows])
    ids = np.full((len(rows), length or lengths.max()), pad, np.int64)
    kinds = np.zeros_like(ids)
    for i, (tokens, types) in enumerate(rows):
        ids[i, : len(tokens)] = tokens
        kinds[i, : len(types)] = types
    positions = np.broadcast_to(np.arange(ids.shape[1]), ids.shape)
    return {
        "input_ids": ids,
        "attention_mask": positions < lengths[:, None],
        "token_type_ids": kinds,
        "position_ids": positions,
    }


@dataclass(frozen=True)
class TextPreparation:
    kind: ClassVar = "text"

    tokenizer: str
    """These are the contents of a tokenizer.json."""
    max_length: int
    pad: int = 0
    lower_case: bool = False
    fills_length: bool = False
    """This says whether the model takes `max_length` tokens and no fewer."""
    takes_pairs: bool = False

    @classmethod
    def of(cls, vocabulary: Vocabulary, folder: Path, about: Path) -> "TextPreparation":
        """`about` is the folder that has sentence-transformers' files, if there are any."""
        return cls(
            vocabulary.description,
            _longest_input(folder, about),
            read_object(folder / "config.json").get("pad_token_id") or 0,
            bool(read_object(about / "sentence_bert_config.json").get("do_lower_case")),
        )

    @cached_property
    def truncating(self) -> Any:
        """The tokenizer, which cuts a text to `max_length` tokens."""
        _extras.require("train", "tokenizers")
        truncation = {"max_length": self.max_length, "strategy": "LongestFirst", "stride": 0}
        description = json.loads(self.tokenizer) | {
            "truncation": truncation | {"direction": "Right"}
        }
        return compile_tokenizer(json.dumps(description), truncates=True)

    def __call__(self, texts: Sequence[Text]) -> dict[str, NDArray[Any]]:
        if self.lower_case:
            texts = [
                x.lower() if isinstance(x, str) else (x[0].lower(), x[1].lower()) for x in texts
            ]
        rows = [(x.ids, x.type_ids) for x in self.truncating.encode_batch(list(texts))]
        return padded(rows, self.pad, self.max_length if self.fills_length else 0)

    def __str__(self) -> str:
        return f"the model's tokenizer, for at most {self.max_length} tokens"
