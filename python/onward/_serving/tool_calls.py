"""How families of models write a call of a tool: finding calls in text, and forcing them."""

import json
import re
import secrets
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from onward.genai._guidance import JSON_STYLE
from onward.genai._reply import split_before_start


@dataclass(frozen=True)
class Tool:
    name: str
    parameters: dict[str, Any]


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict[str, Any]


Spell = Callable[[str], str]
"""Turns a marker into the way that a grammar must write it."""


def _json_values(text: str, between: str) -> list[Any]:
    """Parse JSON values that have only matches of a pattern around them."""
    decoder, gap, values = json.JSONDecoder(), re.compile(rf"(?:\s|{between})*"), []
    end = 0
    while (skipped := gap.match(text, end)) and skipped.end() < len(text):
        value, end = decoder.raw_decode(text, skipped.end())
        values.append(value)
    return values


def _call_of(value: Any) -> Call:
    return Call(value["name"], value.get("arguments", value.get("parameters", {})))


class ToolFormat:
    """Calls start at the first of the `markers`, and are the rest of the reply."""

    markers: tuple[str, ...]
    arguments_key = "arguments"

    def parse(self, text: str) -> list[Call]:
        raise NotImplementedError

    def calls_rule(self, spell: Spell, *, are_several: bool) -> str:
        """Return what follows the first marker, in terms of the rule `call`."""
        raise NotImplementedError

    def call_rule(self, name: str, arguments: str, spell: Spell) -> str:
        opening = f'{{"name": {json.dumps(name)}, "{self.arguments_key}": '
        return f'{json.dumps(opening)} {arguments} "}}"'

    def start_rule(self, spell: Spell, *, is_forced: bool) -> str:
        marker = spell(self.markers[0])
        if is_forced:
            return f"start: {marker} calls"
        opening = "opening[lazy]" if marker.startswith('"') else "opening"
        return f"start: TEXT | opening calls\n{opening}: TEXT {marker}\nTEXT: /(.|\\n)*/"

    def content_length(self, text: str) -> int:
        """Return how much of the text so far cannot be part of a call."""
        start = text.find(self.markers[0])
        return start if start >= 0 else split_before_start(text, self.markers[:1])

    def new_id(self) -> str:
        return "call_" + secrets.token_hex(12)

    def grammar(
        self, tools: Sequence[Tool], spell: Spell, *, is_forced: bool, are_several: bool
    ) -> str:
        """Return a grammar in Lark, in which each call suits its tool's schema."""
        calls = (self.call_rule(x.name, f"arguments_{i}", spell) for i, x in enumerate(tools))
        schemas = ({"type": "object", **x.parameters, "x-guidance": JSON_STYLE} for x in tools)
        return "\n".join(
            [
                self.start_rule(spell, is_forced=is_forced),
                f"calls: {self.calls_rule(spell, are_several=are_several)}",
                f"call: {' | '.join(calls)}",
                *(f"arguments_{i}: %json {json.dumps(x)}" for i, x in enumerate(schemas)),
            ]
        )

    def split(self, text: str, names: Collection[str]) -> tuple[str, list[Call]]:
        """Return a whole reply's content and calls. If any call is malformed, all is content."""
        length = self.content_length(text)
        try:
            calls = self.parse(text[length:])
            is_valid = all(x.name in names and isinstance(x.arguments, dict) for x in calls)
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
            is_valid = False
        return (text[:length], calls) if is_valid and calls else (text, [])


class Qwen(ToolFormat):
    """<tool_call>, a JSON object and </tool_call>, on three lines. Hermes writes the same."""

    markers = ("<tool_call>", "</tool_call>")

    def parse(self, text: str) -> list[Call]:
        return [_call_of(value) for value in _json_values(text, "</?tool_call>")]

    def calls_rule(self, spell: Spell, *, are_several: bool) -> str:
        one = f'"\\n" call "\\n" {spell("</tool_call>")}'
        return f'{one} ("\\n" {spell("<tool_call>")} {one})*' if are_several else one


class Llama(ToolFormat):
    """A reply that is nothing but a JSON object. Llama 3's template takes one call in a turn."""

    markers = ("<|python_tag|>",)
    arguments_key = "parameters"

    def parse(self, text: str) -> list[Call]:
        return [_call_of(value) for value in _json_values(text, r";|<\|python_tag\|>")]

    def calls_rule(self, spell: Spell, *, are_several: bool) -> str:
        return "call"

    def start_rule(self, spell: Spell, *, is_forced: bool) -> str:
        if is_forced:
            return "start: calls"
        return f"start: TEXT | {spell(self.markers[0])}? calls\nTEXT: /[^{{<](.|\\n)*/"

    def content_length(self, text: str) -> int:
        return 0 if text.lstrip()[:1] in ("", "{") else super().content_length(text)


class Mistral(ToolFormat):
    """[TOOL_CALLS], and a JSON list of the calls."""

    markers: tuple[str, ...] = ("[TOOL_CALLS]",)

    def parse(self, text: str) -> list[Call]:
        return [_call_of(x) for calls in _json_values(text, r"\[TOOL_CALLS\]") for x in calls]

    def calls_rule(self, spell: Spell, *, are_several: bool) -> str:
        return '" "? "[" call (", " call)* "]"' if are_several else '" "? "[" call "]"'

    def new_id(self) -> str:
        """Return nine letters and digits, since Mistral's templates refuse any other id."""
        return secrets.token_hex(5)[:9]


class NewerMistral(Mistral):
    """[TOOL_CALLS], the name, [ARGS] and a JSON object, for each call."""

    markers = ("[TOOL_CALLS]", "[ARGS]", "[CALL_ID]")

    def parse(self, text: str) -> list[Call]:
        head = re.compile(r"\s*\[TOOL_CALLS\]\s*([\w.-]+)(?:\[CALL_ID\]\w*)?\[ARGS\]\s*")
        calls, end = [], 0
        while found := head.match(text, end):
            arguments, end = json.JSONDecoder().raw_decode(text, found.end())
            calls.append(Call(found[1], arguments))
        return [] if text[end:].strip() else calls

    def call_rule(self, name: str, arguments: str, spell: Spell) -> str:
        return f"{json.dumps(name)} {spell('[ARGS]')} {arguments}"

    def calls_rule(self, spell: Spell, *, are_several: bool) -> str:
        return f"call ({spell('[TOOL_CALLS]')} call)*" if are_several else "call"


def format_of(template: str) -> ToolFormat | None:
    """Tell a model's format from its chat template."""
    # Other families have some of the same words around calls of another form.
    if "tools" not in template or re.search("<function=|<arg_key>|<invoke|<tool_calls>", template):
        return None
    if "[TOOL_CALLS]" in template:
        return NewerMistral() if "[ARGS]" in template else Mistral()
    if "<tool_call>" in template:
        return Qwen()
    return Llama() if "ipython" in template or "<|python_tag|>" in template else None
