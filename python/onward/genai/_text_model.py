"""The simple interface to a language model, which takes text and returns text."""

import itertools
import json
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any, Literal, overload

from onward import _core, _extras
from onward._config import CACHE_TYPES, ProviderSpec
from onward._options import SessionOptions
from onward.errors import InvalidArgument
from onward.genai import _search
from onward.genai._chat_encoder import ChatEncoder
from onward.genai._config import Config, PathLike
from onward.genai._detokenizer import Detokenizer
from onward.genai._guidance import Guidance
from onward.genai._model import Model
from onward.genai._recording import Audio, Recording
from onward.genai._reply import Reply, Row
from onward.genai._text_stream import TextStream
from onward.genai._transcript import Transcript
from onward.genai._vocabulary import Vocabulary
from onward.genai._whisper import Task, Whisper

_NEW_TOKENS = 256
_POLL_SECONDS = 0.02
"""A list of prompts is searched for stop strings this often."""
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


def _with_implications(given: dict[str, Any]) -> dict[str, Any]:
    """Return the options that are set, and those that they switch on or off."""
    given = {name: value for name, value in given.items() if value is not None}
    if "seed" in given:
        given["random_seed"] = given.pop("seed")
    if given.keys() & _SAMPLING_OPTIONS:
        return {"do_sample": True, "num_beams": 1} | given
    return {"do_sample": False} | given if given.get("num_beams", 1) != 1 else given


class TextModel:
    """A model and its tokenizer, from `load`. Threads may share one.

    Each method takes `stop`, one or more strings before which the text ends, and the search options
    as keywords. It makes at most 256 tokens, unless the call or the model sets `max_new_tokens` or
    `max_length`. Giving `temperature`, or a filter such as `top_p`, switches sampling on, and
    `seed` makes the draws repeatable. One of `json_schema`, `regex` and `grammar` holds the text to
    that form.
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
        self._model._vocabulary = self._vocabulary

    def _options(self, given: dict[str, Any]) -> "_core.SearchOptions":
        given = _with_implications(given)
        defaults = self._model._config.original_search
        implied: dict[str, Any] = {}
        if "max_length" not in given and not self._model._config.limits_length:
            least = given.get("min_new_tokens", _search.to_dict(defaults)["min_new_tokens"])
            implied["max_new_tokens"] = max(_NEW_TOKENS, least if isinstance(least, int) else 0)
        return _search.updated(defaults, implied | given)

    @property
    def _context_length(self) -> int:
        return self._model._engine.context_length

    @cached_property
    def _chat_encoder(self) -> ChatEncoder:
        return ChatEncoder(self._vocabulary)

    def _encode(self, prompt: str) -> list[int]:
        return self._vocabulary.encode(prompt, special=True) or [self._model._config.bos]

    def _submit(
        self,
        prompt: list[int],
        options: "_core.SearchOptions",
        rules: "_core.SearchRules",
        stop: Stops,
        *,
        continues: bool,
        shown: Mapping[int, str] | None = None,
    ) -> Reply:
        """Start a request. If its text `continues` the prompt's, it may begin with a space."""
        numbers, stops = _search.to_dict(options), _stop_strings(stop)
        before = prompt if continues and not self._model._config.has_encoder else ()
        rows = [
            Row(Detokenizer(self._vocabulary, before), stops, numbers["stop_strings"], shown or {})
            for _ in range(numbers["num_return_sequences"])
        ]
        request = _core.Request(self._model._engine, prompt, rules)
        return Reply(request, rows, len(prompt), has_logprobs=numbers["logprobs"] >= 0)

    def _stream(
        self, prompt: list[int], stop: Stops, given: dict[str, Any], *, is_chat: bool
    ) -> TextStream:
        if given.get("num_return_sequences", 1) != 1:
            raise InvalidArgument("only `generate` can return several sequences")
        guidance = Guidance.take_from(given)
        options = self._options(given | {"num_return_sequences": 1})
        rules = self._model._rules(options, guidance)
        return TextStream(self._submit(prompt, options, rules, stop, continues=not is_chat))

    def _finish(self, replies: list[Reply]) -> None:
        engine = self._model._engine
        waiting = iter(replies)
        watched: list[Reply] = []
        # Requests start in order, so only the oldest can have anything new.
        while watched := watched + list(
            itertools.islice(waiting, 2 * engine.most_running - len(watched))
        ):
            engine.run_for(_POLL_SECONDS)
            for reply in watched:
                reply.collect()
            watched = [reply for reply in watched if not reply.is_done]

    def generate(self, prompt: str | list[str], *, stop: Stops = None, **search: Any) -> Any:
        """Return the text that follows the prompt, or a list of texts for a list of prompts.

        With `num_return_sequences` above 1, each text is a list of that many.
        """
        if isinstance(prompt, str):
            return self.generate([prompt], stop=stop, **search)[0]
        if not isinstance(prompt, list | tuple):
            raise InvalidArgument(f"expected a prompt or a list of them, got {prompt!r:.80}")
        guidance = Guidance.take_from(search)
        options = self._options(search)
        numbers = _search.to_dict(options)
        seen: Counter[str] = Counter()
        replies: list[Reply] = []
        try:
            for text in prompt:
                tokens, own = self._encode(text), options
                # A prompt that is given twice is meant to be sampled twice.
                if seen[text] > 0 and numbers["random_seed"] >= 0:
                    seed = (numbers["random_seed"] + seen[text]) % 2**53
                    own = _search.updated(options, {"random_seed": seed})
                seen[text] += 1
                rules = self._model._rules(own, guidance)
                replies.append(self._submit(tokens, own, rules, stop, continues=True))
            self._finish(replies)
        finally:
            for reply in replies:
                reply.close()
        texts = [row.text for reply in replies for row in reply.rows]
        count = numbers["num_return_sequences"]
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
        A conversation that goes on reads only what is new, as long as the cache holds the rest.
        Keywords that the chat template reads, such as `enable_thinking`, go to that.
        """
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        variables = self._chat_encoder.take_variables(search, tools)
        reply = self._stream(
            self._chat_encoder.encode(messages, tools, variables), stop, search, is_chat=True
        )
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
        variables = self._chat_encoder.take_variables(search, tools)
        guidance = Guidance.take_from(search)
        options = self._options(search | {"num_return_sequences": 1})
        self._model._rules(options, guidance)
        config, numbers = self._model._config, _search.to_dict(options)
        limit = roomy = config.context_length if config.has_encoder else self._context_length
        if not config.has_encoder:
            context, wanted = min(numbers["max_length"] or limit, limit), numbers["max_new_tokens"]
            limit = context - 1
            roomy = context - min(wanted if wanted >= 0 else _NEW_TOKENS, context // 2)
        kept = list(messages)
        while (length := len(self._chat_encoder.encode(kept, tools, variables))) > roomy:
            turns = [i for i, message in enumerate(kept) if message["role"] == "user"]
            if len(turns) < 2:
                break
            del kept[turns[0] : turns[1]]
        if length > limit:
            bound = "'max_length'" if limit + 1 < self._context_length else "the model's context"
            raise InvalidArgument(
                f"the message makes a prompt of {length} tokens, and {bound} has room for {limit}; "
                "shorten it"
            )
        return kept

    @cached_property
    def _whisper(self) -> Whisper:
        return Whisper(self._model)

    def transcribe(
        self,
        audio: Audio,
        *,
        sample_rate: int | None = None,
        language: str | None = None,
        translate: bool = False,
        timestamps: bool = False,
        prompt: str = "",
        stream: bool = False,
        **search: Any,
    ) -> Transcript:
        """Write down the speech in a recording of any length. The model must be a Whisper.

        Args:
            audio: A file in WAV, FLAC, MP3 or Ogg, as a path, as bytes or open. Or else an array of
                floats, of shape [samples] or [samples, channels].
            sample_rate: The rate of such an array.
            language: A code such as "en". Without one, the first speech decides.
            translate: Write English, whatever is spoken.
            timestamps: Cut even a recording of up to 30 seconds into timed segments.
            prompt: A sample of the names and the style to expect.
            stream: Return at once, and hear the recording as the segments are asked for.
            search: Search options, such as `num_beams`.
        """
        self._vocabulary.check_text(prompt)
        code = language.lower() if isinstance(language, str) else language
        task = Task(code, translate, timestamps, prompt, _with_implications(search))
        self._whisper.check(task)
        transcript = Transcript(partial(self._whisper.windows, Recording(audio, sample_rate), task))
        transcript.language = code or self._whisper.own_language
        while not stream and transcript._hear_more():
            pass
        return transcript


def load(
    name_or_folder: PathLike,
    *,
    variant: str | None = None,
    quantize: str | None = None,
    adapter: PathLike | None = None,
    adapters: Mapping[str, PathLike] | None = None,
    cache_type: str | None = None,
    cache_size: int | None = None,
    options: SessionOptions | None = None,
    providers: Sequence[ProviderSpec] | None = None,
) -> TextModel:
    """Loads a model and its tokenizer.

    Args:
        name_or_folder: A folder, a decoder's file within one, or else a name on the Hugging Face
            Hub: owner/repo[@revision][/folder].
        variant: The suffix of the export's files, such as "q4" for onnx/model_q4.onnx.
        quantize: "int8" or "int4", to round a model's safetensors as they load.
        adapter: A LoRA adapter's folder or name on the Hub, for all calls that choose no other.
        adapters: Such adapters by name. A call chooses one with `adapter=NAME`, or none with "".
        cache_type: "fp32", "bf16" or "fp16", in place of the type that the file declares.
        cache_size: The most bytes that the cache may take, in place of half of the free memory.
        options: Threads, precision, and your own operators.
        providers: The providers to use instead of the config's, in the form that a session takes.
    """
    if cache_type not in (None, *CACHE_TYPES):
        raise InvalidArgument(f"expected cache_type to be fp32, bf16 or fp16, got {cache_type!r}")
    _extras.require("genai", "tokenizers")
    named = dict(adapters or {}) | ({} if adapter is None else {os.fspath(adapter): adapter})
    read = Config._original if named else Config
    config = read(name_or_folder, variant=variant, quantize=quantize)._with_adapters(named)
    if adapter is not None:
        config.overlay(json.dumps({"search": {"adapter": os.fspath(adapter)}}))
    wishes = {"type": cache_type and CACHE_TYPES[cache_type], "size": cache_size}
    if cache := {name: value for name, value in wishes.items() if value is not None}:
        config.overlay(json.dumps({"cache": cache}, default=repr))
    return TextModel(config, options=options, providers=providers)
