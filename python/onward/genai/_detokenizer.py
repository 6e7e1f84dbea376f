"""Following the text of tokens that come one at a time."""

from collections.abc import Sequence

from onward.genai._vocabulary import Vocabulary


class StopMatcher:
    """Tells the engine whether the last of some tokens completes a stop string.

    As in transformers, the string may begin in the prompt, and may hold special tokens.
    """

    def __init__(self, vocabulary: Vocabulary, stops: Sequence[str]) -> None:
        self._vocabulary, self._stops = vocabulary, stops

    def __call__(self, tokens: list[int]) -> bool:
        # Some decoders lose a whole run of bytes if it starts in the middle of a character.
        for start in range(min(4, len(tokens))):
            text = self._vocabulary.decode(tokens[start:], special=True)
            before = self._vocabulary.decode(tokens[start:-1], special=True)
            if any(text.rfind(stop) > before.rfind(stop) for stop in self._stops):
                return True
            if not text.startswith("\N{REPLACEMENT CHARACTER}"):
                break
        return False


_MOST_WAITING = 64
"""Each token decodes those that wait again, so an endless run of bad bytes must be cut."""


class Detokenizer:
    """A decoder for one token at a time, which waits for the rest of a split character."""

    def __init__(
        self, vocabulary: Vocabulary, before: Sequence[int] = (), *, special: bool = False
    ) -> None:
        self._vocabulary, self._special = vocabulary, special
        # A token's text, and its leading space above all, depends on what comes before it.
        self._keep(list(before))

    def _decode(self, tokens: list[int]) -> str:
        return self._vocabulary.decode(tokens, special=self._special)

    def _keep(self, context: list[int], held: int = 0) -> None:
        """Start from tokens whose text has been returned, but for its last `held` characters."""
        self._context, self._returned = context, len(self._decode(context)) - held
        self._waiting: list[int] = []

    def rest(self) -> str:
        """Return the text that is still waiting, with a mark for any incomplete character."""
        return self._decode(self._context + self._waiting)[self._returned :]

    def add(self, token: int) -> str:
        # This raises for a bad token. A space has no text at the start, so it is tried twice.
        if not self._decode([token, token]):
            return ""
        self._waiting.append(token)
        text = self.rest()
        if text and not text.endswith("\N{REPLACEMENT CHARACTER}"):
            self._keep(self._waiting)
            return text
        if len(self._waiting) < _MOST_WAITING:
            return ""
        # An incomplete character has at most three bytes, so the text before those is final.
        self._keep(self._waiting, held=len(text[-3:]))
        return text[:-3]
