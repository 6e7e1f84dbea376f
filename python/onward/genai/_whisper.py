"""Transcribing with Whisper, which hears 30 seconds at a time."""

import math
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from onward import _core
from onward._text_files import read_object
from onward.errors import InvalidArgument
from onward.genai import _search
from onward.genai._model import Model
from onward.genai._recording import Recording, Samples
from onward.genai._seams import Span, find_pause, find_skip, has_sound_after, settle
from onward.genai._spectrogram import HOP, RATE, log_mel
from onward.genai._transcript import Segment, Transcript

_TICK = 2 * HOP
"""Timestamps are this many samples apart."""
_FAINTEST = 2**-14
"""Whisper makes words up for digital silence, so it is not asked about anything fainter."""
_MULTILINGUAL_TOKENS = 51_865

# These are the thresholds that Whisper was published with.
_TEMPERATURES = (0.2, 0.4, 0.6, 0.8, 1.0)
_MOST_COMPRESSION = 2.4
_LEAST_LOGPROB = -1.0
_MOST_NO_SPEECH = 0.6

Choice = tuple[int, int, str, float, list[tuple[int, float]]]


@dataclass(frozen=True)
class Task:
    """What the caller of `transcribe` has asked for."""

    language: str | None
    translate: bool
    timestamps: bool
    prompt: str
    search: dict[str, Any]


@dataclass(frozen=True)
class _Reading:
    tokens: list[int]
    mean_logprob: float
    is_stuck: bool
    """Says whether the model has repeated itself on and on."""


class Whisper:
    def __init__(self, model: Model) -> None:
        if not model._config.transcribes:
            raise InvalidArgument(
                f"a '{model.type}' model cannot hear; use one such as openai/whisper-base"
            )
        self._model, self._engine, self._vocabulary = model, model._engine, model._vocabulary
        self._start = self._token("startoftranscript")
        self._first_timestamp = self._token("notimestamps") + 1
        self._end = self._token("endoftext")
        names = (
            (self._vocabulary.decode([token], special=True), token)
            for token in range(self._start + 1, self._token("translate"))
        )
        self._languages = {name.strip("<|>"): token for name, token in names}
        config = read_object(model._config.folder / "config.json")
        settings = read_object(model._config.folder / "generation_config.json")
        self._is_multilingual = settings.get(
            "is_multilingual", self._engine.vocabulary_size >= _MULTILINGUAL_TOKENS
        )
        self.own_language = self._language_in(settings)
        """A model that was tuned for one language names it."""
        _, bins, frames = self._engine.encoder_inputs()[0]["shape"]
        self._bins = bins if isinstance(bins, int) else config.get("num_mel_bins", 80)
        self._frames = frames if isinstance(frames, int) else 3000

    def _token(self, name: str) -> int:
        token = self._vocabulary.token_id(f"<|{name}|>")
        if token is None:
            raise InvalidArgument(f"the tokenizer lacks <|{name}|>; use the model's own")
        return token

    def _language_in(self, settings: dict[str, Any]) -> str | None:
        named, forced = (
            str(settings.get("language")).strip("<|>"),
            settings.get("forced_decoder_ids"),
        )
        for code, token in self._languages.items():
            if code == named or (isinstance(forced, list) and [1, token] in forced):
                return code
        return None

    def check(self, task: Task) -> None:
        known = list(self._languages) if self._is_multilingual else ["en"]
        if task.language is not None and task.language not in known:
            raise InvalidArgument(
                f"expected the code of a language that the model knows, got {task.language!r:.40}; "
                f"it knows {', '.join(sorted(known))}"
            )
        if task.translate and not self._is_multilingual:
            raise InvalidArgument("this model knows only English, so it cannot translate")
        if task.search.get("num_return_sequences", 1) != 1:
            raise InvalidArgument("only `generate` can return several sequences")
        self._rules(task.search)

    def _rules(self, search: dict[str, Any]) -> "_core.SearchRules":
        defaults = self._model._config.original_search
        banned = _search.to_dict(defaults)["suppress_tokens"]
        own = {"suppress_tokens": [*banned, *range(self._end + 1, self._first_timestamp)]}
        # The prompt has the tokens that the config would force.
        options = _search.updated(defaults, {"forced_decoder_ids": False, **own, **search})
        return self._model._rules(options)

    def _decode(
        self, heard: "_core.Memories", prompt: list[int], search: dict[str, Any]
    ) -> list[Choice]:
        request = _core.Request(self._engine, prompt, self._rules(search), heard)
        choices: list[Choice] = []
        try:
            while not (choices and choices[-1][2]):
                request.wait()
                choices += request.take()
        finally:
            request.cancel()
        return choices

    def _first_impression(self, heard: "_core.Memories") -> tuple[str, float]:
        """Return the likeliest language, and the probability that no one speaks."""
        search = {"max_new_tokens": 1, "num_beams": 1, "do_sample": False, "logprobs": 1}
        bonus = dict.fromkeys(self._languages.values(), 1000)
        search_language = search | {"suppress_tokens": [], "logit_bias": bonus}
        ((_, token, _, _, [(likeliest, logprob)]),) = self._decode(
            heard, [self._start], search_language
        )
        code = next(code for code, own in self._languages.items() if own == token)
        # The token for no speech comes just before that for no timestamps.
        no_speech = math.exp(logprob) if likeliest == self._first_timestamp - 2 else 0
        return code if self._is_multilingual else "en", no_speech

    def _prompt(self, task: Task, language: str, *, has_times: bool) -> list[int]:
        tokens = [self._start]
        if self._is_multilingual:
            action = "translate" if task.translate else "transcribe"
            tokens += [self._languages[language], self._token(action)]
        if task.prompt.strip():
            # A space keeps the text from spelling one of the model's own markers.
            text = " " + task.prompt.strip().replace("<|", "< |")
            most = self._engine.context_length // 2 - 1
            before = self._vocabulary.encode(text, special=False)[-most:]
            tokens = [self._token("startofprev"), *before, *tokens]
        return tokens if has_times else [*tokens, self._first_timestamp - 1]

    def _text(self, tokens: list[int]) -> str:
        return self._vocabulary.decode([x for x in tokens if x < self._end], special=False)

    def _read(self, heard: "_core.Memories", prompt: list[int], search: dict[str, Any]) -> _Reading:
        """Decode a window. If the model gets stuck, it is sampled at rising temperatures."""

        def attempt(own: dict[str, Any]) -> _Reading:
            scores = {"logprobs": 0} if own.get("num_beams", 1) == 1 else {}
            choices = self._decode(heard, prompt, scores | own)
            tokens = [token for _, token, finish, *_ in choices if token >= 0 and finish != "eos"]
            text = self._text(tokens).encode()
            is_stuck = len(text) > _MOST_COMPRESSION * len(zlib.compress(text))
            return _Reading(tokens, sum(x[3] for x in choices) / len(choices), is_stuck)

        first = attempt(search)
        sampling = {"do_sample": True, "num_beams": 1, "top_k": 0, "random_seed": 0}
        for temperature in _TEMPERATURES if first.is_stuck else ():
            reading = attempt(search | sampling | {"temperature": temperature})
            if not reading.is_stuck and reading.mean_logprob > _LEAST_LOGPROB:
                return reading
        return first

    def _spans(self, tokens: list[int], length: int) -> list[Span]:
        """Cut a window's tokens into segments. One without an end lasts until the window's."""
        spans, start, words = [], 0, []
        for token in [*tokens, self._first_timestamp + length // _TICK + 1]:
            if token < self._first_timestamp:
                words.append(token)
                continue
            time = min((token - self._first_timestamp) * _TICK, length)
            if (text := self._text(words)).strip():
                spans.append(Span(start, time, text))
            start, words = time, []
        return spans

    def _hear(
        self, samples: Samples, task: Task, result: Transcript, *, has_times: bool
    ) -> list[int]:
        """Return the tokens for one window, or none if no one speaks in it."""
        if abs(samples).max() < _FAINTEST:
            return []
        heard = self._engine.encode(log_mel(samples, self._bins, self._frames)[None])
        language, no_speech = self._first_impression(heard)
        language = result.language or language
        times = {"first_timestamp_token_id": self._first_timestamp} if has_times else {}
        prompt = self._prompt(task, language, has_times=has_times)
        reading = self._read(heard, prompt, times | task.search)
        if no_speech > _MOST_NO_SPEECH and reading.mean_logprob < _LEAST_LOGPROB:
            return []
        result.language = language
        return reading.tokens

    def _next_window(
        self, recording: Recording, task: Task, result: Transcript, size: int
    ) -> tuple[list[Span], int, int | None]:
        """Hear up to `size` samples.

        Return the whole segments, the sample from which to go on, and the index of any segment
        that seems to pass over speech.
        """
        ahead = recording.peek(size + 1)
        is_last = len(ahead) <= size
        pause = None if is_last else find_pause(ahead[:size])
        samples = ahead[: pause or size]
        has_times = task.timestamps or recording.position > 0 or not is_last
        spans = self._spans(self._hear(samples, task, result, has_times=has_times), len(samples))
        passed = len(samples)
        if not (is_last or pause) or (spans and has_sound_after(samples, spans[-1].end)):
            spans, passed = settle(spans, len(samples), is_last=is_last)
        return spans, passed, find_skip(spans, samples) if has_times else None

    def windows(
        self, recording: Recording, task: Task, result: Transcript
    ) -> Iterator[list[Segment]]:
        """Yield the segments of each window, and keep the result's language and duration."""
        size = whole = self._frames * HOP
        trusted_until = 0
        while len(recording.peek(1)):
            start = recording.position
            spans, passed, skip = self._next_window(recording, task, result, size)
            size = whole
            # What follows a skip is heard again, starting with a short window. Music looks like a
            # skip too, so this is done at most once in the length of a window.
            if skip is not None and start >= trusted_until:
                spans, passed = spans[:skip], spans[skip - 1].end if skip else 0
                size, trusted_until = whole // 4, start + passed + whole
            recording.skip(passed)
            result.duration = recording.position / RATE
            yield [Segment((start + a) / RATE, (start + b) / RATE, text) for a, b, text in spans]
