"""onnxruntime-genai's Tokenizer."""

import json
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from onward.errors import InvalidArgument
from onward.genai._config import Config, PathLike
from onward.genai._detokenizer import Detokenizer
from onward.genai._model import Model
from onward.genai._tensor import Tensor, token_array
from onward.genai._vocabulary import Vocabulary


def _parse(text: Any, role: str) -> Any:
    try:
        return json.loads(text) if isinstance(text, str) else text
    except (ValueError, RecursionError) as error:
        raise InvalidArgument(f"expected the {role} to be JSON: {error}") from None


class TokenizerStream:
    """A decoder for one token at a time, which `Tokenizer.create_stream` makes."""

    def __init__(self, detokenizer: Detokenizer) -> None:
        self._detokenizer = detokenizer

    def decode(self, token: int, /) -> str:
        """Return the text that this token completes, which never ends within a character."""
        return self._detokenizer.add(operator.index(token))


class Tokenizer:
    """A converter between text and token ids, which follows the model's tokenizer.json."""

    def __init__(self, model: Model | Config | PathLike, /) -> None:
        if isinstance(model, Model):
            self._config = model._config
        else:
            self._config = (model if isinstance(model, Config) else Config(model))._parsed
        self._vocabulary = Vocabulary(self._config.folder)
        self._options = {"add_special_tokens": False, "skip_special_tokens": True}

    @property
    def bos_token_id(self) -> int:
        """The token that begins a sequence, according to the config."""
        return self._config.bos

    @property
    def eos_token_ids(self) -> NDArray[np.int32]:
        """The tokens that end a sequence."""
        return np.array(self._config.eos, np.int32)

    @property
    def pad_token_id(self) -> int:
        """The token that fills a batch's shorter rows."""
        return self._config.pad

    def update_options(self, **options: bool | str) -> None:
        """Set `add_special_tokens` (false by default) or `skip_special_tokens` (true)."""
        for name, value in options.items():
            if name not in self._options or str(value).lower() not in ("true", "false", "1", "0"):
                raise InvalidArgument(
                    f"expected {' or '.join(self._options)}, true or false, got {name}={value!r}"
                )
        self._options |= {name: str(x).lower() in ("true", "1") for name, x in options.items()}

    def encode(self, text: str, /) -> NDArray[np.int32]:
        """Return the tokens of a text."""
        special = self._options["add_special_tokens"]
        return np.array(self._vocabulary.encode(text, special=special), np.int32)

    def encode_batch(self, texts: Sequence[str], /) -> Tensor:
        """Return a row of tokens for each text, padded on the right."""
        if isinstance(texts, str):
            raise InvalidArgument("expected a list of texts, got one")
        rows = [self.encode(text) for text in texts]
        batch = np.full((len(rows), max(map(len, rows), default=0)), self.pad_token_id, np.int32)
        for target, row in zip(batch, rows, strict=True):
            target[: len(row)] = row
        return Tensor(batch)

    def decode(self, tokens: ArrayLike, /) -> str:
        """Return the text of the tokens."""
        special = not self._options["skip_special_tokens"]
        return self._vocabulary.decode(token_array(tokens).ravel().tolist(), special=special)

    def decode_batch(self, tokens: Tensor | ArrayLike, /) -> list[str]:
        """Return the text of each row of tokens."""
        return [self.decode(row) for row in np.atleast_2d(token_array(tokens))]

    def to_token_id(self, text: str, /) -> int:
        """Return the id of the token with this text, or -1 if there is none."""
        found = self._vocabulary.token_id(text)
        return -1 if found is None else found

    def create_stream(self) -> TokenizerStream:
        """Return a stream that decodes one token at a time."""
        special = not self._options["skip_special_tokens"]
        return TokenizerStream(Detokenizer(self._vocabulary, special=special))

    def apply_chat_template(
        self,
        messages: str | Sequence[dict[str, Any]],
        *,
        template_str: str | None = None,
        tools: str | Sequence[dict[str, Any]] | None = None,
        add_generation_prompt: bool = True,
        **variables: Any,
    ) -> str:
        """Return the prompt for a conversation. The messages and tools are lists, or JSON.

        Further keywords, such as `enable_thinking`, go to the template.
        """
        return self._vocabulary.format_chat(
            _parse(messages, "messages"),
            template_str,
            _parse(tools or None, "tools"),
            variables,
            prompts=add_generation_prompt,
        )
