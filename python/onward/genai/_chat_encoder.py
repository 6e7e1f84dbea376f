"""From a conversation to tokens, so that only the template can mark where a turn begins.

A template makes one string of its own markers and of the messages, and a tokenizer finds special
tokens anywhere in a string. So the messages are *masked* before the template sees them: one
character of each control token is replaced, wherever it occurs, by a code. If that takes no control
token out of the prompt, the conversation is an ordinary one, and is encoded as it is. Otherwise the
masked prompt goes to a copy of the tokenizer that puts the characters back once it has looked for
added tokens. Either way the prompt is encoded whole, so spaces and merges fall as they always do.
"""

import contextlib
import json
import re
import secrets
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property
from typing import Any

from onward import _extras
from onward.errors import InvalidArgument
from onward.genai._vocabulary import Vocabulary, compile_tokenizer

_PROGRAMMERS_ROLES = ("system", "developer")
_USUAL_VARIABLES = {"enable_thinking", "reasoning_effort"}
"""These may be given to any model, though its template may not read them."""

# Quotes and backslashes are left alone, since a template that writes JSON must escape them.
_PUNCTUATION = re.compile(r"""[^\w\s"'\\]""")


def _any_of(texts: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)"


def _map_strings(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, Mapping):
        return {_map_strings(k, change): _map_strings(v, change) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [_map_strings(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _hide_from_model(model: dict[str, Any], tokens: Collection[str], suffix: str) -> None:
    """Renames these tokens in the tokenizer's own vocabulary, so that no text can spell them."""

    def rename(token: str) -> str:
        return token + suffix if token in tokens and token != model.get("unk_token") else token

    if isinstance(model["vocab"], list):
        model["vocab"] = [[rename(token), score] for token, score in model["vocab"]]
    else:
        model["vocab"] = {rename(token): number for token, number in model["vocab"].items()}
    if "merges" in model:
        pairs = (merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"])
        model["merges"] = [
            [a, b] for a, b in pairs if a not in tokens and b not in tokens and a + b not in tokens
        ]


class _Guard:
    """The control tokens of one template, and the means to keep them out of messages."""

    def __init__(self, vocabulary: Vocabulary, template: str) -> None:
        from onward.genai._templates import literals

        self._vocabulary, self._template = vocabulary, template
        added = json.loads(vocabulary.description).get("added_tokens") or []
        named = vocabulary.named_tokens().values()
        special = {x["content"] for x in added if x.get("special") or x["content"] in named}
        # An added token that is not flagged special counts if the template writes it. Words, spaces
        # and single characters are ordinary text even so.
        others = {x["content"] for x in added if len(x["content"]) > 1} - special
        others = set(filter(_PUNCTUATION.search, others))
        opening = self._written("user") + self._written("system", "user")
        rest = self._written("user", "assistant", "user") + self._written(
            "user", "assistant", "tool"
        )
        written = "\n".join([opening, rest, *literals(template)])
        controls = special | {token for token in others if token in written}
        self._controls = {vocabulary.token_id(token): token for token in controls if token.strip()}

        # Digits and tildes come unchanged through whatever a template does to a string.
        self._nonce = f"~{secrets.randbits(64)}~"
        parts = {(_PUNCTUATION.findall(token) or [token])[0] for token in self._controls.values()}
        self._codes = {part: f"{self._nonce}{i}~" for i, part in enumerate(parts)}
        # The assistant really does write tokens such as <think>. But it could also be talked into
        # spelling one that starts a turn, so those are masked.
        assistants = {token for token in controls - special if token not in opening}
        self._in_replies = re.compile(f"{_any_of(assistants)}|({_any_of(parts)})")
        self._in_others = re.compile(f"({_any_of(parts)})")

    def _written(self, *roles: str) -> str:
        """Render empty messages, to reveal markers that are built like '<|' + role + '|>'."""
        with contextlib.suppress(InvalidArgument):  # A template may refuse any of the roles.
            messages = [{"role": role, "content": ""} for role in roles]
            return self._vocabulary.format_chat(messages, self._template, None, prompts=False)
        return ""

    def _mask(self, value: Any, pattern: re.Pattern[str]) -> Any:
        return _map_strings(
            value, lambda text: pattern.sub(lambda x: self._codes.get(x[1], x[0]), text)
        )

    def mask_values(self, values: Any) -> Any:
        return self._mask(values, self._in_others)

    def mask_message(self, message: dict[str, Any]) -> Any:
        role = message["role"]
        if role in _PROGRAMMERS_ROLES:
            return message
        masked = self._mask(message, self._in_replies if role == "assistant" else self._in_others)
        # A role's name may be a special token itself, and the template must still recognise it.
        return masked | {"role": role} if str(role).isidentifier() else masked

    def _controls_in(self, tokens: list[int]) -> list[str]:
        return [self._controls[token] for token in tokens if token in self._controls]

    def is_ordinary(self, tokens: list[int], masked_prompt: str) -> bool:
        """Return whether every control token among the prompt's tokens came from the template."""
        found = self._controls_in(tokens)
        # A normalizer can make a control token from other characters, such as full-width forms.
        if any(masked_prompt.count(token) < count for token, count in Counter(found).items()):
            return False
        return found == self._controls_in(self._vocabulary.encode(masked_prompt, special=False))

    @cached_property
    def _unmasking_tokenizer(self) -> tuple[Any, dict[int, Any]]:
        """Return the tokenizer for masked text, and the true id of each of its added tokens."""
        description = json.loads(self._vocabulary.description)
        controls = set(self._controls.values())
        steps = [
            {"type": "Replace", "pattern": {"String": code}, "content": part}
            for part, code in self._codes.items()
        ]
        steps += filter(None, [description.get("normalizer")])
        description["normalizer"] = {"type": "Sequence", "normalizers": steps}
        for token in description["added_tokens"]:
            if token["content"] in controls:
                token["normalized"] = False
        _hide_from_model(description["model"], controls, self._nonce)
        tokenizer = compile_tokenizer(json.dumps(description))
        added = [token["content"] for token in description["added_tokens"]]
        return tokenizer, {tokenizer.token_to_id(x): self._vocabulary.token_id(x) for x in added}

    def encode_masked(self, prompt: str) -> list[int]:
        tokenizer, true_ids = self._unmasking_tokenizer
        return [true_ids.get(x, x) for x in tokenizer.encode(prompt, add_special_tokens=False).ids]


class ChatEncoder:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._guards: dict[str, _Guard] = {}

    def take_variables(self, keywords: dict[str, Any], tools: Any) -> dict[str, Any]:
        """Remove the keywords that are meant for the template, and return them."""
        _extras.require("genai", "jinja2")
        from onward.genai._templates import variables_of

        read = variables_of(self._vocabulary.template(has_tools=tools is not None))
        given = keywords.pop("chat_template_kwargs", None) or {}
        if not isinstance(given, Mapping):
            raise InvalidArgument(
                f"expected 'chat_template_kwargs' to be a dict, got {given!r:.80}"
            )
        names = keywords.keys() & (read | _USUAL_VARIABLES)
        return {name: x for name in names if (x := keywords.pop(name)) is not None} | dict(given)

    def encode(
        self,
        messages: Any,
        tools: Any,
        variables: Mapping[str, Any] | None = None,
        *,
        prompts: bool = True,
    ) -> list[int]:
        """Return a conversation's tokens. If it `prompts`, they end where a reply begins."""
        vocabulary = self._vocabulary
        template = vocabulary.template(has_tools=tools is not None)
        prompt = vocabulary.format_chat(messages, template, tools, variables, prompts=prompts)
        tokens = vocabulary.encode(prompt, special=False)
        if template not in self._guards:
            self._guards[template] = _Guard(vocabulary, template)
        guard = self._guards[template]
        masked = list(map(guard.mask_message, messages))
        variables = {name: guard.mask_values(value) for name, value in (variables or {}).items()}
        prompt = vocabulary.format_chat(
            masked, template, guard.mask_values(tools), variables, prompts=prompts
        )
        return tokens if guard.is_ordinary(tokens, prompt) else guard.encode_masked(prompt)
