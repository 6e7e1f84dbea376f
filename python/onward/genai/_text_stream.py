"""From a generator's tokens to text, up to a stop string."""

import time
from collections.abc import Callable, Iterator, Sequence

from onward import _core
from onward.genai._vocabulary import Detokenizer, StopMatcher


class Row:
    """The text of one sequence. Text that may be the start of a stop string is held back.

    This class looks for `stops` itself. `engines_stops` come from the search options, and the
    engine finds those.
    """

    def __init__(
        self, detokenizer: Detokenizer, stops: Sequence[str], engines_stops: Sequence[str]
    ) -> None:
        self._detokenizer, self._stops = detokenizer, stops
        self._all_stops = [*stops, *engines_stops]
        self._held = ""
        self.tokens: list[int] = []
        self.text = ""
        self.finish_reason: str | None = None

    def _release(self, text: str, *, is_last: bool) -> str:
        text = self._held + text
        end = min((text.find(stop) for stop in self._stops if stop in text), default=-1)
        if end >= 0:
            self.finish_reason = "stop"
        else:
            starts = (
                i for i in range(len(text)) if any(s.startswith(text[i:]) for s in self._all_stops)
            )
            end = len(text) if is_last else next(starts, len(text))
        self._held = text[end:]
        self.text += text[:end]
        return text[:end]

    def add(self, token: int) -> str:
        if self.finish_reason:
            return ""
        self.tokens.append(token)
        return self._release(self._detokenizer.add(token), is_last=False)

    def stop_with(self, token: int) -> str:
        """Adds a token that the engine has found to complete a stop string."""
        self._stops = self._all_stops
        return self.add(token) + self.finish("stop")

    def finish(self, reason: str) -> str:
        if self.finish_reason:
            return ""
        self.finish_reason = reason
        return self._release(self._detokenizer.rest(), is_last=True)


def follow(generator: "_core.Generator", rows: Sequence[Row], eos: Sequence[int]) -> Iterator[str]:
    """Runs a search without beams. After each step, it gives the first row's new text."""

    def advance(row: Row, token: int, has_ended: bool) -> str:
        if not has_ended:
            return row.add(token)
        return row.finish("eos") if token in eos else row.stop_with(token)

    while not generator.is_done() and not all(row.finish_reason for row in rows):
        generator.step()
        first, *_ = map(advance, rows, generator.next_tokens(), generator.ended())
        yield first
    first, *_ = (row.finish("length") for row in rows)
    yield first


def follow_beams(
    generator: "_core.Generator", rows: Sequence[Row], matcher: StopMatcher | None
) -> Iterator[str]:
    """Run a beam search to its end, since only then is the best beam known."""
    starts = [len(sequence) for sequence in generator.sequences()]
    first_length = generator.length()
    while not generator.is_done():
        generator.step()
    for i, (row, sequence) in enumerate(zip(rows, generator.sequences(), strict=True)):
        tokens = sequence[starts[i * len(starts) // len(rows)] :]
        for token in tokens[:-1]:
            row.add(token)
        for token in tokens[-1:]:
            (row.stop_with if matcher and matcher(sequence) else row.add)(token)
        row.finish("length" if len(tokens) == generator.length() - first_length else "eos")
    yield rows[0].text


class TextStream(Iterator[str]):
    """Pieces of text, as they are generated. None of them splits a character.

    Attributes:
        prompt_tokens: The number of tokens in the prompt.
        cached_tokens: How many of those were in the cache already.
        prompt_seconds: The time that reading the other prompt tokens took.
        seconds: The time that generating has taken so far.
    """

    def __init__(
        self,
        pieces: Iterator[str],
        row: Row,
        prompt: tuple[int, int, float],
        on_end: Callable[[], object],
    ) -> None:
        self._pieces, self._row, self._on_end = pieces, row, on_end
        self.prompt_tokens, self.cached_tokens, self.prompt_seconds = prompt
        self.seconds = 0.0

    def __next__(self) -> str:
        start = time.perf_counter()
        try:
            return next(filter(None, self._pieces))
        except BaseException:
            self.close()
            raise
        finally:
            self.seconds += time.perf_counter() - start

    def close(self) -> None:
        """Stop generating early."""
        on_end, self._on_end, self._pieces = self._on_end, lambda: None, iter(())
        on_end()

    @property
    def text(self) -> str:
        """The text of all the pieces so far."""
        return self._row.text

    @property
    def tokens(self) -> list[int]:
        """The tokens generated so far, without a closing EOS."""
        return list(self._row.tokens)

    @property
    def finish_reason(self) -> str | None:
        """Why the stream ended: "eos", "length" or "stop". It is None until then."""
        return self._row.finish_reason
