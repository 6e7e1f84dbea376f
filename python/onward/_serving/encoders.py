"""Models that embed a text, or score a pair of texts."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onward._dtypes import from_tensor_type
from onward._serving.batching import Batcher, Encoded
from onward._serving.replies import Refusal
from onward._session import InferenceSession
from onward.genai._vocabulary import Vocabulary, compile_tokenizer, read_object

INPUTS = {"input_ids", "attention_mask", "token_type_ids", "position_ids"}
"""An encoder takes the first of these, and no input that is not among them."""
_USUAL_LENGTH = 512
_CHARACTERS_FOR_TOKEN = 64
"""Text beyond this many characters for each token that fits is not tokenized."""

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


class Encoder:
    """`finish` turns a batch's output and mask into a result for each text."""

    def __init__(
        self,
        session: InferenceSession,
        output: str,
        finish: Callable[[NDArray[Any], NDArray[Any]], NDArray[Any]],
        folder: Path,
        about: Path,
    ) -> None:
        self._session, self._output, self._finish = session, output, finish
        self._types = {x.name: from_tensor_type(x.type) for x in session.get_inputs()}
        self._pad = read_object(folder / "config.json").get("pad_token_id") or 0
        self._lowers = bool(read_object(about / "sentence_bert_config.json").get("do_lower_case"))
        self.longest = _longest_input(folder, about)
        self._vocabulary = Vocabulary(folder)
        truncation = {"max_length": self.longest, "strategy": "LongestFirst", "stride": 0}
        description = json.loads(self._vocabulary.description)
        description["truncation"] = truncation | {"direction": "Right"}
        self._truncating = compile_tokenizer(json.dumps(description), truncates=True)
        self.batcher = Batcher(self._run, can_pad="attention_mask" in self._types)

    def _too_long(self, name: str) -> Refusal:
        message = (
            f"a text of '{name}' has more than the {self.longest} tokens that the model takes; "
            "shorten it, or set 'truncate' to true"
        )
        return Refusal(400, message, param=name, code="context_length_exceeded")

    def encode(self, text: Text | list[int], name: str, *, truncates: bool) -> Encoded:
        """Tokenize a text or a pair. `name` is the field that it comes from."""
        if isinstance(text, list):
            encoded = Encoded(text[: self.longest] if truncates else text, ())
        else:
            most = _CHARACTERS_FOR_TOKEN * self.longest
            parts = [text] if isinstance(text, str) else text
            if not truncates and max(map(len, parts)) > most:
                raise self._too_long(name)
            parts = [x[:most].lower() if self._lowers else x[:most] for x in parts]
            for part in parts:
                self._vocabulary.check_text(part)
            tokenizer = self._truncating if truncates else self._vocabulary.tokenizer
            (found,) = tokenizer.encode_batch([parts[0] if len(parts) == 1 else tuple(parts)])
            encoded = Encoded(list(found.ids), list(found.type_ids))
        if len(encoded.ids) > self.longest:
            raise self._too_long(name)
        if not encoded.ids:
            raise Refusal(400, f"a text of '{name}' has no tokens", param=name)
        return encoded

    def _run(self, texts: Sequence[Encoded]) -> NDArray[Any]:
        lengths = np.array([len(text.ids) for text in texts])
        ids = np.full((len(texts), lengths.max()), self._pad)
        kinds = np.zeros_like(ids)
        for i, text in enumerate(texts):
            ids[i, : len(text.ids)] = text.ids
            kinds[i, : len(text.type_ids)] = text.type_ids
        positions = np.broadcast_to(np.arange(ids.shape[1]), ids.shape)
        mask = positions < lengths[:, None]
        given = {
            "input_ids": ids,
            "attention_mask": mask,
            "token_type_ids": kinds,
            "position_ids": positions,
        }
        feed = {name: given[name].astype(dtype) for name, dtype in self._types.items()}
        return self._finish(self._session.run([self._output], feed)[0], mask)


def relevance(logits: NDArray[Any], mask: NDArray[Any]) -> NDArray[Any]:
    """Turn a cross-encoder's one logit for each pair into a score from 0 to 1."""
    return np.asarray(np.exp(-np.logaddexp(0, -logits.astype(np.float64).reshape(len(mask)))))
