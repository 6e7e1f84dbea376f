"""A folder's tokenizer files."""

import importlib.util
import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from onward.errors import InvalidArgument, NoSuchFile


def _read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise InvalidArgument(f"cannot read '{path}': {error.strerror}") from None
    except UnicodeError as error:
        raise InvalidArgument(f"cannot read '{path}': {error}; save it as UTF-8") from None


def read_json(path: Path, kind: type[Any]) -> Any:
    """Read a dict or a list. A file that does not exist gives an empty one."""
    wanted = "object" if kind is dict else "list"
    try:
        value = json.loads(_read_text(path)) if path.exists() else kind()
    except (json.JSONDecodeError, RecursionError) as error:
        raise InvalidArgument(f"expected '{path}' to be a JSON {wanted}: {error}") from None
    if not isinstance(value, kind):
        raise InvalidArgument(f"expected '{path}' to be a JSON {wanted}")
    return value


def read_object(path: Path) -> dict[str, Any]:
    return dict(read_json(path, dict))


def require_package(name: str) -> None:
    if importlib.util.find_spec(name) is None:
        raise ImportError(f"this needs the package {name}; install Onward with its extra [genai]")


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
        require_package("tokenizers")
        self._settings = read_object(folder / "special_tokens_map.json")
        self._settings |= read_object(folder / "tokenizer_config.json")
        self.description = _read_text(path)
        try:
            self.tokenizer = compile_tokenizer(self.description)
            self._add_listed_tokens()
        except Exception as error:  # The library raises no more specific class.
            raise InvalidArgument(f"expected '{path}' to be a tokenizer: {error}") from None

    def _add_listed_tokens(self) -> None:
        """As transformers does, honour the added tokens that only tokenizer_config.json lists."""
        known = {token.content for token in self.tokenizer.get_added_tokens_decoder().values()}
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
            return _read_text(path)
        if (path := self._folder / "chat_template.jinja").exists():
            return _read_text(path)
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
        require_package("jinja2")
        from onward.genai._templates import render

        own = {"messages": messages, "tools": tools, "add_generation_prompt": prompts}
        for name in own.keys() & (variables or {}):
            raise InvalidArgument(f"'{name}' cannot be given to the chat template as a keyword")
        template = template or self.template(has_tools=tools is not None)
        return render(template, self.named_tokens() | dict(variables or {}) | own)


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
