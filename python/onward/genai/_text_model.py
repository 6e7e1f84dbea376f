"""The simple interface to a language model, which takes text and returns text."""

import contextlib
import time
from collections import deque
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any, Literal, overload

from onward import _core
from onward._config import ProviderSpec
from onward._options import SessionOptions
from onward.errors import InvalidArgument
from onward.genai import _hub, _search
from onward.genai._chat_encoder import ChatEncoder
from onward.genai._config import Config, PathLike
from onward.genai._model import Model
from onward.genai._text_stream import Row, TextStream, follow, follow_beams
from onward.genai._vocabulary import Detokenizer, StopMatcher, Vocabulary

_NEW_TOKENS = 256
_SAMPLING_OPTIONS = {
    "temperature",
    "top_h",
    "top_k",
    "top_p",
    "min_p",
    "typical_p",
    "epsilon_cutoff",
    "eta_cutoff",
}

Messages = Sequence[dict[str, Any]]
Stops = str | Sequence[str] | None


def _stop_strings(stop: Stops) -> list[str]:
    stops = [stop] if isinstance(stop, str) else stop or []
    if not isinstance(stops, Sequence) or not all(isinstance(x, str) and x for x in stops):
        raise InvalidArgument(f"expected stop strings that are not empty, got {stop!r}")
    return list(stops)


class TextModel:
    """A model and its tokenizer, from `load`. Threads may share one.

    Each method takes `stop`, one or more strings before which the text ends, and the search options
    as keywords. It makes at most 256 tokens, unless the call or the model sets `max_new_tokens` or
    `max_length`. Giving `temperature`, or a filter such as `top_p`, switches sampling on, and
    `seed` makes the draws repeatable.
    """

    def __init__(
        self,
        config: Config,
        *,
        options: SessionOptions | None = None,
        providers: Sequence[ProviderSpec] | None = None,
    ) -> None:
        self._vocabulary = Vocabulary(config._parsed.folder)
        self._model = Model(config, options=options, providers=providers)
        self._latest_chat: deque[_core.Generator] = deque(maxlen=1)

    def _options(self, given: dict[str, Any]) -> "_core.SearchOptions":
        given = {name: value for name, value in given.items() if value is not None}
        if "seed" in given:
            given["random_seed"] = given.pop("seed")
        defaults = self._model._config.original_search
        implied: dict[str, Any] = {}
        if "max_length" not in given and not self._model._config.limits_length:
            least = given.get("min_new_tokens", _search.to_dict(defaults)["min_new_tokens"])
            implied["max_new_tokens"] = max(_NEW_TOKENS, least if isinstance(least, int) else 0)
        if given.keys() & _SAMPLING_OPTIONS:
            implied |= {"do_sample": True, "num_beams": 1}
        elif given.get("num_beams", 1) != 1:
            implied["do_sample"] = False
        return _search.updated(defaults, implied | given)

    def _matcher(self, options: "_core.SearchOptions") -> StopMatcher | None:
        stops = _search.to_dict(options)["stop_strings"]
        return StopMatcher(self._vocabulary, stops) if stops else None

    def _generator(self, options: "_core.SearchOptions") -> "_core.Generator":
        return _core.Generator(self._model._engine, options, self._matcher(options))

    @cached_property
    def _chat_encoder(self) -> ChatEncoder:
        return ChatEncoder(self._vocabulary)

    def _encode(self, prompt: str) -> list[int]:
        return self._vocabulary.encode(prompt, special=True) or [self._model._config.bos]

    def _start(
        self,
        generator: "_core.Generator",
        options: "_core.SearchOptions",
        prompts: list[list[int]],
        stop: Stops,
        *,
        continues: bool,
    ) -> tuple[Iterator[str], list[Row]]:
        numbers = _search.to_dict(options)
        stops = _stop_strings(stop), numbers["stop_strings"]
        continues = continues and not self._model._config.has_encoder
        generator.append(prompts)
        rows = [
            Row(Detokenizer(self._vocabulary, prompt if continues else ()), *stops)
            for prompt in prompts
            for _ in range(numbers["num_return_sequences"])
        ]
        if numbers["num_beams"] > 1:
            return follow_beams(generator, rows, self._matcher(options)), rows
        return follow(generator, rows, self._model._config.eos), rows

    def _stream(
        self, prompt: list[int], stop: Stops, given: dict[str, Any], *, is_chat: bool
    ) -> TextStream:
        if given.get("num_return_sequences", 1) != 1:
            raise InvalidArgument("only `generate` can return several sequences")
        options = self._options(given | {"num_return_sequences": 1})
        generator = self._generator(options)
        if is_chat:
            with contextlib.suppress(IndexError):
                generator = self._latest_chat.pop()
                generator.restart(options, self._matcher(options))
        before, start = generator.computed_tokens(), time.perf_counter()
        pieces, rows = self._start(generator, options, [prompt], stop, continues=not is_chat)
        cached = max(len(prompt) - (generator.computed_tokens() - before), 0)
        figures = (len(prompt), cached, time.perf_counter() - start)
        keep = partial(self._latest_chat.append, generator) if is_chat else lambda: None
        return TextStream(pieces, rows[0], figures, keep)

    def generate(self, prompt: str | list[str], *, stop: Stops = None, **search: Any) -> Any:
        """Return the text that follows the prompt, or a list of texts for a list of prompts.

        With `num_return_sequences` above 1, each text is a list of that many.
        """
        if isinstance(prompt, str):
            return self.generate([prompt], stop=stop, **search)[0]
        if not isinstance(prompt, list | tuple):
            raise InvalidArgument(f"expected a prompt or a list of them, got {prompt!r:.80}")
        options = self._options(search)
        prompts = [self._encode(each) for each in prompt]
        is_one_batch = prompts and self._model._engine.takes_unequal_rows()
        texts = []
        for batch in [prompts] if is_one_batch else ([each] for each in prompts):
            generator = self._generator(options)
            pieces, rows = self._start(generator, options, batch, stop, continues=True)
            deque(pieces, maxlen=0)
            texts += [row.text for row in rows]
        count = _search.to_dict(options)["num_return_sequences"]
        return texts if count == 1 else [texts[i : i + count] for i in range(0, len(texts), count)]

    def stream(self, prompt: str, *, stop: Stops = None, **search: Any) -> TextStream:
        """Yield the text that `generate` would return, piece by piece."""
        return self._stream(self._encode(prompt), stop, search, is_chat=False)

    @overload
    def chat(
        self,
        messages: Messages | str,
        *,
        stream: Literal[False] = False,
        tools: Messages | None = None,
        stop: Stops = None,
        **search: Any,
    ) -> str: ...
    @overload
    def chat(
        self,
        messages: Messages | str,
        *,
        stream: Literal[True],
        tools: Messages | None = None,
        stop: Stops = None,
        **search: Any,
    ) -> TextStream: ...
    def chat(
        self,
        messages: Messages | str,
        *,
        stream: bool = False,
        tools: Messages | None = None,
        stop: Stops = None,
        **search: Any,
    ) -> str | TextStream:
        """Return the assistant's reply to messages such as `{"role": "user", "content": "Hi"}`.

        What users and tools say is text, even if it spells one of the template's special tokens.
        The latest chat's cache is kept, so a conversation that goes on reads only what is new.
        """
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        reply = self._stream(self._chat_encoder.encode(messages, tools), stop, search, is_chat=True)
        return reply if stream else "".join(reply)

    def trim_chat(
        self, messages: Messages, *, tools: Messages | None = None, **search: Any
    ) -> list[dict[str, Any]]:
        """Drop the oldest turns of a conversation until a reply has room, and return the rest.

        A turn is a user's message and everything up to the next one. The last turn always stays, as
        does whatever precedes the first, such as a system message. A reply has room if
        `max_new_tokens` fit, or half of the context if that is less. If the options are wrong or
        nothing fits, this raises the error that `chat` would.
        """
        options = self._options(search | {"num_return_sequences": 1})
        self._generator(options)  # Making a generator checks the options.
        config, numbers = self._model._config, _search.to_dict(options)
        limit = roomy = config.context_length
        if not config.has_encoder:
            context, wanted = numbers["max_length"] or limit, numbers["max_new_tokens"]
            limit = context - 1
            roomy = context - min(wanted if wanted >= 0 else _NEW_TOKENS, context // 2)
        kept = list(messages)
        while (length := len(self._chat_encoder.encode(kept, tools))) > roomy:
            turns = [i for i, message in enumerate(kept) if message["role"] == "user"]
            if len(turns) < 2:
                break
            del kept[turns[0] : turns[1]]
        if length > limit:
            bound = "'max_length'" if limit + 1 < config.context_length else "the model's context"
            raise InvalidArgument(
                f"the message makes a prompt of {length} tokens, and {bound} has room for {limit}; "
                "shorten it"
            )
        return kept


def load(
    name_or_folder: PathLike,
    *,
    variant: str | None = None,
    options: SessionOptions | None = None,
    providers: Sequence[ProviderSpec] | None = None,
) -> TextModel:
    """Loads a model and its tokenizer.

    Args:
        name_or_folder: A folder, a decoder's file within one, or else a name on the Hugging Face
            Hub: owner/repo[@revision][/folder].
        variant: The suffix of the export's files, such as "q4" for onnx/model_q4.onnx.
        options: Threads, precision, and your own operators.
        providers: The providers to use instead of the config's, in the form that a session takes.
    """
    name = _hub.with_scheme(name_or_folder) if isinstance(name_or_folder, str) else name_or_folder
    return TextModel(Config(name, variant=variant), options=options, providers=providers)
