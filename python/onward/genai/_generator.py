"""onnxruntime-genai's Generator. It adds padding to the engine's generator, which has none."""

import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from onward import _core, errors
from onward.errors import Fail, InvalidArgument
from onward.genai import _search
from onward.genai._adapters import Adapters
from onward.genai._guidance import Guidance
from onward.genai._model import Model
from onward.genai._tensor import Tensor, token_array

_THEIR_OPTIONS = (
    "batch_size",
    "chunk_size",
    "diversity_penalty",
    "do_sample",
    "early_stopping",
    "length_penalty",
    "max_length",
    "min_length",
    "no_repeat_ngram_size",
    "num_beams",
    "num_return_sequences",
    "past_present_share_buffer",
    "random_seed",
    "repetition_penalty",
    "temperature",
    "top_k",
    "top_p",
)


class GeneratorParams:
    """Search options, which start as the model's."""

    def __init__(self, model: Model, /) -> None:
        self._options = model._config.search
        self._guidance: Guidance | None = None

    def set_guidance(self, type: str, data: str, enable_ff_tokens: bool = False) -> None:
        """Hold the text to a "json_schema", a "regex" or a "lark_grammar".

        `enable_ff_tokens` changes nothing, since each step gives one token.
        """
        self._guidance = Guidance.of_type(type, data)

    def set_search_options(self, **options: Any) -> None:
        """Set search options by name. The manual's page on generation lists them."""
        self._options = _search.updated(self._options, options)

    def get_search_options(self) -> dict[str, float | bool | str]:
        """Return the options that onnxruntime-genai has. As there, every number is a float."""
        return {
            name: value if isinstance(value, bool | str) else float(value)
            for name, value in _search.to_dict(self._options).items()
            if name in _THEIR_OPTIONS
        }


def _without_padding(row: list[int], pad: int) -> list[int]:
    places = [i for i, token in enumerate(row) if token != pad] or [0]
    return row[places[0] : places[-1] + 1]


class Generator:
    """One batch of sequences, and its cache. It serves one call at a time."""

    def __init__(self, model: Model, params: GeneratorParams, /) -> None:
        self._config = model._config
        self._options = _search.to_dict(params._options)
        self._model, self._search, self._guidance = model, params._options, params._guidance
        self._inputs: dict[str, NDArray[Any]] = {}
        self._engine = self._start(params._options)
        self._padded: list[list[int]] = []
        """These are a batch's rows as they were given, with the padding that each step adds."""
        self._appended = 0
        """The latest run of the model read this many tokens."""
        self._replayed: list[int] = []
        self._is_terminated = False

    def _start(self, options: "_core.SearchOptions") -> "_core.Generator":
        engine = _core.Generator(self._model._engine, self._model._rules(options, self._guidance))
        for name, value in self._inputs.items():
            engine.set_input(name, value)
        return engine

    def set_active_adapter(self, adapters: Adapters, name: str, /) -> None:
        """Generate with one of the model's adapters. It must be chosen before any tokens are."""
        if adapters._model is not self._model:
            raise InvalidArgument("these adapters are another model's; make Adapters for this one")
        if self.token_count() > 0 or self._options["adapter"]:
            raise InvalidArgument(
                "a generator has one adapter, from its first token on; make another generator"
            )
        options = _search.updated(self._search, {"adapter": adapters._key(name)})
        self._engine, self._options = self._start(options), _search.to_dict(options)

    def _check_running(self) -> None:
        if self._is_terminated:
            raise Fail("the generator was terminated; set terminate_session to 0 to go on")

    def append_tokens(self, tokens: Tensor | ArrayLike, /) -> None:
        """Adds to each row, and runs the model. A batch's padding is left out of the run."""
        self._check_running()
        array, size = token_array(tokens), self._options["batch_size"]
        if array.ndim > 2 or (array.ndim < 2 and array.size % size != 0):
            raise InvalidArgument(f"expected {size} rows of tokens, got shape {array.shape}")
        rows = (array if array.ndim == 2 else array.reshape(size, array.size // size)).tolist()
        if len(rows) == 1:
            self._engine.append(rows)
        else:
            self._engine.append([_without_padding(row, self._config.pad) for row in rows])
            is_plain = self._options["num_beams"] == self._options["num_return_sequences"] == 1
            if is_plain and not self._config.has_encoder:
                before = self._padded or [[] for _ in rows]
                self._padded = [old + new for old, new in zip(before, rows, strict=True)]
        self._appended = 1 if self._config.has_encoder else len(rows[0])
        self._replayed = []

    def _resume(self) -> None:
        self._check_running()
        if self._replayed:
            self.append_tokens(self._replayed)

    def generate_next_token(self) -> None:
        """Adds a token to each row. Does nothing once `is_done`."""
        self._resume()
        before = self._engine.length() if self._padded else 0
        self._engine.step()
        self._appended = 1
        if self._padded and self._engine.length() > before:
            for row, token in zip(self._padded, self._engine.next_tokens(), strict=True):
                row.append(token)

    def is_done(self) -> bool:
        """Return whether every row has met an EOS or a stop string, or the length limit."""
        return self._is_terminated or self._engine.is_done()

    def get_next_tokens(self) -> NDArray[np.int32]:
        """Return each row's latest token. A row that has ended gives its EOS, and then padding."""
        return np.array(self._replayed or self._engine.next_tokens(), np.int32)

    def get_sequence(self, index: int, /) -> NDArray[np.int32]:
        """Return a row's prompt and new tokens, without a closing EOS. The best beam is first."""
        rows = self._padded or self._engine.sequences() or [[]] * self._options["batch_size"]
        if not 0 <= operator.index(index) < len(rows):
            raise InvalidArgument(f"expected a sequence's number below {len(rows)}, got {index}")
        return np.array(rows[index], np.int32)

    def token_count(self) -> int:
        """Return the length of the sequences."""
        return self._engine.length()

    def get_logits(self) -> NDArray[np.float32]:
        """Return the logits that the next token is chosen from, as [rows, 1, vocabulary]."""
        self._resume()
        return self._engine.logits(1)

    def set_logits(self, logits: ArrayLike, /) -> None:
        """Replace the logits that the next token is chosen from."""
        self._resume()
        self._engine.set_logits(np.asarray(logits, np.float32))

    def get_output(self, name: str, /) -> NDArray[np.float32]:
        """Compute the logits after each token of the latest `append_tokens`.

        `name` must be "logits".
        """
        if name != "logits" or (self._padded and self._appended > 1):
            raise errors.NotImplemented(
                "a generator keeps no output but one sequence's 'logits'; run the model in an "
                "InferenceSession for others"
            )
        self._resume()
        return self._engine.logits(max(self._appended, 1))

    def set_model_input(self, name: str, value: ArrayLike, /) -> None:
        """Supply an input that generation does not feed."""
        array = np.array(value)
        self._engine.set_input(name, array)
        self._inputs[name] = array

    def rewind_to(self, length: int, /) -> None:
        """Keeps the first `length` tokens, and their cache. A batch can only go back to 0.

        As in onnxruntime-genai, the first token that was dropped comes back, unless the next call
        is `append_tokens`.
        """
        length = operator.index(length)
        if not 0 <= length <= self.token_count():
            raise InvalidArgument(f"expected a length from 0 to {self.token_count()}, got {length}")
        dropped = self._engine.sequences()[0][length : length + 1] if length > 0 else []
        self._engine.rewind(length)
        self._padded, self._replayed, self._appended = [], dropped, 1

    def set_runtime_option(self, key: str, value: str, /) -> None:
        """Set "terminate_session" to "1", from any thread, to stop before the next step."""
        if key != "terminate_session" or value not in ("0", "1"):
            raise InvalidArgument(f"expected terminate_session and 0 or 1, got {key!r}, {value!r}")
        self._is_terminated = value == "1"
