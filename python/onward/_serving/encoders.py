"""Models that embed a text, or score a pair of texts."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onward._data.texts import TextPreparation, padded
from onward._dtypes import from_tensor_type
from onward._serving.batching import Batcher, Encoded
from onward._serving.replies import Refusal
from onward._session import InferenceSession
from onward.genai._vocabulary import Vocabulary

_CHARACTERS_FOR_TOKEN = 64
"""Text beyond this many characters for each token that fits is not tokenized."""

Text = str | tuple[str, str]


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
        self._vocabulary = Vocabulary(folder)
        self._preparation = TextPreparation.of(self._vocabulary, folder, about)
        self.longest = self._preparation.max_length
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
            parts = [x[:most].lower() if self._preparation.lower_case else x[:most] for x in parts]
            for part in parts:
                self._vocabulary.check_text(part)
            tokenizer = self._preparation.truncating if truncates else self._vocabulary.tokenizer
            (found,) = tokenizer.encode_batch([parts[0] if len(parts) == 1 else tuple(parts)])
            encoded = Encoded(list(found.ids), list(found.type_ids))
        if len(encoded.ids) > self.longest:
            raise self._too_long(name)
        if not encoded.ids:
            raise Refusal(400, f"a text of '{name}' has no tokens", param=name)
        return encoded

    def _run(self, texts: Sequence[Encoded]) -> NDArray[Any]:
        given = padded([(text.ids, text.type_ids) for text in texts], self._preparation.pad)
        feed = {name: given[name].astype(dtype) for name, dtype in self._types.items()}
        return self._finish(self._session.run([self._output], feed)[0], given["attention_mask"])


def relevance(logits: NDArray[Any], mask: NDArray[Any]) -> NDArray[Any]:
    """Turn a cross-encoder's one logit for each pair into a score from 0 to 1."""
    return np.asarray(np.exp(-np.logaddexp(0, -logits.astype(np.float64).reshape(len(mask)))))
