"""From a request's tokens to text, up to a stop string."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from onward import _core
from onward.genai._detokenizer import Detokenizer


class TokenLogprob(NamedTuple):
    """A generated token, with the natural logarithm of the probability that the model gave it."""

    token: int
    logprob: float
    likeliest: list[tuple[int, float]]
    """These are the likeliest tokens at its place, each with its log-probability."""


def split_before_start(text: str, markers: Sequence[str]) -> int:
    """Return the length of the text, less any end of it that may be the start of a marker."""
    first = max(len(text) - max(map(len, markers), default=0), 0)
    starts = (i for i in range(first, len(text)) if any(x.startswith(text[i:]) for x in markers))
    return next(starts, len(text))


class Row:
    """The text of one sequence. Text that may be the start of a stop string is held back.

    This class looks for `stops` itself. `engines_stops` come from the search options, and the
    engine finds those. `shown` has the texts of special tokens that are not to be left out.
    """

    def __init__(
        self,
        detokenizer: Detokenizer,
        stops: Sequence[str],
        engines_stops: Sequence[str],
        shown: Mapping[int, str],
    ) -> None:
        self._detokenizer, self._stops, self._shown = detokenizer, stops, shown
        self._all_stops = [*stops, *engines_stops]
        self._held = ""
        self.tokens: list[int] = []
        self.logprobs: list[TokenLogprob] = []
        self.text = ""
        self.finish_reason: str | None = None

    def _release(self, text: str, *, is_last: bool) -> None:
        text = self._held + text
        end = min((text.find(stop) for stop in self._stops if stop in text), default=-1)
        if end >= 0:
            self.finish_reason = "stop"
        else:
            end = len(text) if is_last else split_before_start(text, self._all_stops)
        self._held = text[end:]
        self.text += text[:end]

    def add(self, token: int, finish: str) -> None:
        """Take one of the engine's choices."""
        if finish == "stop":
            self._stops = self._all_stops
        if token >= 0 and finish != "eos":
            self.tokens.append(token)
            self._release(self._shown.get(token) or self._detokenizer.add(token), is_last=False)
        if finish and not self.finish_reason:
            self.finish_reason = finish
            self._release(self._detokenizer.rest(), is_last=True)


class Reply:
    """A request that has been submitted to the engine, with a row for each of its sequences."""

    def __init__(
        self, request: "_core.Request", rows: list[Row], prompt_tokens: int, *, has_logprobs: bool
    ) -> None:
        self.request, self.rows, self.prompt_tokens = request, rows, prompt_tokens
        self._has_logprobs = has_logprobs
        self.is_done = False

    @property
    def cached_tokens(self) -> int:
        return self.request.statistics()[0]

    def collect(self) -> bool:
        """Give the rows what the engine has chosen meanwhile. Return whether there was anything."""
        choices = [] if self.is_done else self.request.take()
        self._add(choices)
        if choices and not self.is_done:
            # An error comes only after the last choices, and the engine may have stopped by now.
            self._add(self.request.take())
        return bool(choices)

    def _add(self, choices: list[tuple[int, int, str, float, list[tuple[int, float]]]]) -> None:
        for index, token, finish, logprob, likeliest in choices:
            row = self.rows[index]
            if row.finish_reason:
                continue
            row.add(token, finish)
            if self._has_logprobs and len(row.logprobs) < len(row.tokens):
                row.logprobs.append(TokenLogprob(token, logprob, likeliest))
            if row.finish_reason and not finish:
                self.request.stop(index)
        if choices and all(row.finish_reason for row in self.rows):
            self.close()

    def close(self) -> None:
        """Stop generating, and free the request's share of the cache."""
        self.is_done = True
        self.request.cancel()
