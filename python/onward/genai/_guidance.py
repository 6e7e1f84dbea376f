"""Holding generated text to a JSON schema, a regular expression or a grammar, with llguidance."""

import json
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from onward import _extras
from onward.errors import Fail, InvalidArgument
from onward.genai._vocabulary import Vocabulary

KINDS = {"json_schema": "JSON schema", "regex": "regular expression", "grammar": "grammar"}
"""Maps each keyword that asks for guidance to its name in messages."""

JSON_STYLE = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
"""Where white space is free, a small model can write nothing else until it runs out of tokens."""

_STACK_BYTES = 255 << 20
"""A chain of some thousands of rules would overflow a usual stack. This is the most on Windows."""
_STACK_LOCK = threading.Lock()


@dataclass(frozen=True)
class Guidance:
    kind: str
    source: Any

    @classmethod
    def take_from(cls, keywords: dict[str, Any]) -> "Guidance | None":
        """Remove the keywords that ask for guidance, and return what they ask for."""
        given = [cls(kind, x) for kind in KINDS if (x := keywords.pop(kind, None)) is not None]
        if len(given) > 1:
            raise InvalidArgument(f"expected at most one of {', '.join(KINDS)}")
        return given[0] if given else None

    @classmethod
    def of_type(cls, name: str, source: str) -> "Guidance":
        """Take the kind by onnxruntime-genai's name for it."""
        if name not in ("json_schema", "regex", "lark_grammar"):
            raise InvalidArgument(f"expected json_schema, regex or lark_grammar, got {name!r}")
        return cls(name.removeprefix("lark_"), source)

    def to_grammar(self) -> str:
        import llguidance

        source = self.source
        if self.kind == "json_schema":
            if hasattr(source, "model_json_schema"):
                source = source.model_json_schema()
            source = source if isinstance(source, str) else json.dumps(source, allow_nan=False)
            style: Any = JSON_STYLE
            return llguidance.LLMatcher.grammar_from_json_schema(source, defaults=style)
        if not isinstance(source, str):
            raise TypeError(f"expected text, got a {type(source).__name__}")
        return llguidance.grammar_from("regex" if self.kind == "regex" else "grammar", source)


def _first_lines(message: str) -> str:
    """Shorten llguidance's message, which goes on with the whole grammar."""
    if message.startswith("NoExtension"):
        return "it allows no token to come next"
    return " ".join(message.split("\n\n")[0].removesuffix("<non-verbose/>").split())[:400]


class Guide:
    """Tells the engine which tokens each row may have next. It follows rewinding and beams too."""

    def __init__(self, matcher: Any) -> None:
        self._start = matcher
        self._rows: dict[int, tuple[Any, list[int]]] = {}

    def __call__(self, row: int, generated: list[int]) -> bytes:
        matcher, consumed = self._rows.get(row, (None, []))
        if matcher is None or generated[: len(consumed)] != consumed:
            matcher, consumed = self._start.deep_copy(), []
        matcher.consume_tokens(generated[len(consumed) :])
        self._rows[row] = matcher, generated
        mask: bytes = matcher.compute_bitmask()
        if matcher.is_error():
            raise Fail(f"the grammar cannot be followed: {_first_lines(matcher.get_error())}")
        return mask


class Grammars:
    """Compiles grammars for one tokenizer."""

    def __init__(self, vocabulary: Vocabulary, eos: Sequence[int]) -> None:
        _extras.require("genai", "llguidance")
        import llguidance

        if not eos:
            raise InvalidArgument("guidance needs a model whose config names an 'eos_token_id'")
        try:
            self._tokenizer = llguidance.LLTokenizer(vocabulary.description, eos_token=list(eos))
        except ValueError as error:
            raise InvalidArgument(
                f"llguidance cannot use this model's tokenizer: {error}"
            ) from None

    def _compile(self, guidance: Guidance) -> Any:
        import llguidance

        # Errors would otherwise quote the text so far.
        limits = llguidance.LLParserLimits(verbose_errors=False)
        try:
            grammar = guidance.to_grammar()
            matcher = llguidance.LLMatcher(self._tokenizer, grammar, log_level=0, limits=limits)
            matcher.compute_bitmask()  # This fails if no text at all can match.
            fault = matcher.get_error()
        except (ValueError, TypeError, RecursionError) as error:
            fault = str(error)
        if fault:
            raise InvalidArgument(f"cannot use the {KINDS[guidance.kind]}: {_first_lines(fault)}")
        return matcher

    def guide(self, guidance: Guidance) -> Guide:
        """Compile a grammar. That recurses once for each rule that refers to the next."""
        with ThreadPoolExecutor(1) as worker:
            with _STACK_LOCK:
                usual = threading.stack_size(_STACK_BYTES)
                try:
                    compiling = worker.submit(self._compile, guidance)
                finally:
                    threading.stack_size(usual)
            return Guide(compiling.result())

    def is_one_symbol(self, token: int) -> bool:
        """Return whether a grammar must name the token by its id, and cannot spell it."""
        return self._tokenizer.is_special_token(token)

    def bytes_of(self, token: int) -> bytes:
        is_known = token < self._tokenizer.vocab_size
        return self._tokenizer.decode_bytes([token]) if is_known else b""
