"""Text that is read while it is generated."""

import time
from collections.abc import Iterator

from onward.genai._reply import Reply, TokenLogprob


class TextStream(Iterator[str]):
    """Pieces of text, as they are generated. None of them splits a character.

    Attributes:
        prompt_tokens: The number of tokens in the prompt.
        cached_tokens: How many of those were in the cache already.
        prompt_seconds: The time that reading the other prompt tokens took.
        seconds: The time that generating has taken so far.
    """

    def __init__(self, reply: Reply) -> None:
        self._reply, self._row = reply, reply.rows[0]
        self._given = 0
        self.seconds = 0.0
        self._advance()
        self.prompt_tokens, self.cached_tokens = reply.prompt_tokens, reply.cached_tokens
        self.prompt_seconds, self.seconds = self.seconds, 0.0

    def _advance(self) -> None:
        start = time.perf_counter()
        try:
            self._reply.request.wait()
            self._reply.collect()
        except BaseException:
            self.close()
            raise
        finally:
            self.seconds += time.perf_counter() - start

    def __next__(self) -> str:
        while self._given == len(self._row.text):
            if self._reply.is_done:
                raise StopIteration
            self._advance()
        piece, self._given = self._row.text[self._given :], len(self._row.text)
        return piece

    def close(self) -> None:
        """Stop generating early."""
        self._reply.close()
        self._row.text = self.text

    @property
    def text(self) -> str:
        """The text of all the pieces so far."""
        return self._row.text[: self._given]

    @property
    def tokens(self) -> list[int]:
        """The tokens generated so far, without a closing EOS."""
        return list(self._row.tokens)

    @property
    def logprobs(self) -> list[TokenLogprob]:
        """An entry for each of those tokens, if the search option `logprobs` is set."""
        return list(self._row.logprobs)

    @property
    def finish_reason(self) -> str | None:
        """Why the stream ended: "eos", "length" or "stop". It is None until then."""
        return self._row.finish_reason
