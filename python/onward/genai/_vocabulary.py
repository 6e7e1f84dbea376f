"""A folder's tokenizer files."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from onward import _extras
from onward._text_files import read_object, read_text
from onward.errors import InvalidArgument, NoSuchFile


def compile_tokenizer(text: str, *, truncates: bool = False) -> Any:
    """Make a tokenizer from the contents of a tokenizer.json, which pads nothing."""
    import tokenizers

    given: Any = tokenizers.Tokenizer.from_str(text)
    if hasattr(given, "compile"):
        given.padding = None
        if not truncates:
            given.truncation = None
        return given.compile()
    given.no_padding()  # This is the API of tokenizers before version 1.0.
    if not truncates:
        given.no_truncation()
    return given


class Vocabulary:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        path = folder / "tokenizer.json"
        if not path.exists():
            raise NoSuchFile(
                f"'{folder}' has no tokenizer.json; copy it from the original model, or write it "
                "with the save_pretrained of transformers' tokenizer"
            )
        _extras.require("genai", "tokenizers")
        self._settings = read_object(folder / "special_tokens_map.json")
        self._settings |= read_object(folder / "tokenizer_config.json")
        self.description = read_text(path)
        try:
            self.tokenizer = compile_tokenizer(self.description)
            self._add_listed_tokens()
        except Exception as error:  # The library raises no more specific class.
            raise InvalidArgument(f"expected '{path}' to be a tokenizer: {error}") from None

    def _add_listed_tokens(self) -> None:
        """As transformers does, honour the added tokens that only tokenizer_config.json lists."""
        listed = getattr(self.tokenizer, "added_tokens", None)
        if listed is None:  # This is the API of tokenizers before version 1.0.
            listed = self.tokenizer.get_added_tokens_decoder()
        known = {token.content for token in listed.values()}
        flags = ("single_word", "lstrip", "rstrip", "normalized", "special")
        more = [
            {"id": int(number), "content": token["content"]}
            | {x: bool(token.get(x)) for x in flags}
            for number, token in (self._settings.get("added_tokens_decoder") or {}).items()
            if token["content"] not in known
        ]
        if more:
            description = json.loads(self.description)
            added = [*(description.get("added_tokens") or []), *more]
            description["added_tokens"] = sorted(added, key=lambda token: token["id"])
            self.description = json.dumps(description)
            self.tokenizer = compile_tokenizer(self.description)

    @staticmethod
    def check_text(text: str) -> None:
        if not isinstance(text, str):
            raise InvalidArgument(f"expected text, got a {type(text).__name__}")
        try:
            text.encode()
        except UnicodeError as error:
            raise InvalidArgument(f"expected text that is valid Unicode: {error}") from None

    def encode(self, text: str, *, special: bool) -> list[int]:
        self.check_text(text)
        return list(self.tokenizer.encode(text, add_special_tokens=special).ids)

    def decode(self, tokens: Sequence[int], *, special: bool) -> str:
        """Decode tokens.

        A model may have more tokens than its tokenizer, and those give no text.
        """
        if not all(0 <= token < 2**31 for token in tokens):
            raise InvalidArgument(f"expected token ids of 0 or more, got {tokens!r:.80}")
        return str(self.tokenizer.decode(list(tokens), skip_special_tokens=not special))

    def token_id(self, text: str) -> int | None:
        found = self.tokenizer.token_to_id(text)
        return None if found is None else int(found)

    def named_tokens(self) -> dict[str, Any]:
        """Return the texts of the named special tokens, such as `bos_token`."""
        return {
            name: token.get("content") if isinstance(token, dict) else token
            for name, token in self._settings.items()
            if name.endswith("_token") and isinstance(token, str | dict)
        }

    @cached_property
    def has_template(self) -> bool:
        return (self._folder / "chat_template.jinja").exists() or bool(
            self._settings.get("chat_template")
        )

    def template(self, *, has_tools: bool) -> str:
        path = self._folder / "additional_chat_templates" / "tool_use.jinja"
        if has_tools and path.exists():
            return read_text(path)
        if (path := self._folder / "chat_template.jinja").exists():
            return read_text(path)
        template = self._settings.get("chat_template")
        if isinstance(template, list):
            named = {x.get("name"): x.get("template") for x in template if isinstance(x, dict)}
            template = (has_tools and named.get("tool_use")) or named.get("default")
        if not isinstance(template, str):
            raise InvalidArgument(
                f"the model in '{self._folder}' has no chat template; give it a plain prompt, or "
                "use a model that was tuned for chat"
            )
        return template

    def format_chat(
        self,
        messages: Any,
        template: str | None,
        tools: Any,
        variables: Mapping[str, Any] | None = None,
        *,
        prompts: bool,
    ) -> str:
        is_list = isinstance(messages, list | tuple) and len(messages) > 0
        if not is_list or not all(isinstance(each, dict) and "role" in each for each in messages):
            raise InvalidArgument(
                'expected a list of messages such as {"role": "user", "content": "Hello"}, '
                f"got {messages!r:.80}"
            )
        _extras.require("genai", "jinja2")
        from onward.genai._templates import render

        own = {"messages": messages, "tools": tools, "add_generation_prompt": prompts}
        for name in own.keys() & (variables or {}):
            raise InvalidArgument(f"'{name}' cannot be given to the chat template as a keyword")
        template = template or self.template(has_tools=tools is not None)
        return render(template, self.named_tokens() | dict(variables or {}) | own)
