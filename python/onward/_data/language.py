"""Tasks for language models: conversations, prompts with their answers, and plain text."""

import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from onward import _core, _extras
from onward._data import columns as usual
from onward._data.arrays import IGNORED
from onward._data.examples import Arrays, Records, Task
from onward._data.formats import format_of
from onward._data.labelled import Wishes, require_some
from onward._data.tables import Row, Table, open_text, plain_name
from onward.errors import Error, InvalidArgument
from onward.genai._chat_encoder import ChatEncoder
from onward.genai._vocabulary import Vocabulary

_CONVERSATION_LENGTH, _BLOCK_LENGTH = 2048, 512
_BATCH_TOKENS = 4096
_CHARACTERS_AT_ONCE = 2**16
_ROLES = {"human": "user", "gpt": "assistant", "model": "assistant", "bot": "assistant"}
_KNOWN_ROLES = ("system", "developer", "user", "assistant", "tool", "function", "ipython")

Message = dict[str, Any]
Sample = tuple[list[int], list[tuple[int, int]]]
"""This is some tokens, and the ranges of those that the model is to learn."""


def _collate(samples: Sequence[Sample]) -> Arrays:
    tokens = np.zeros((len(samples), max(len(ids) for ids, _ in samples)), np.int64)
    labels = np.full_like(tokens, IGNORED)
    for row, (ids, learnt) in enumerate(samples):
        tokens[row, : len(ids)] = ids
        for start, end in learnt:
            labels[row, start:end] = ids[start:end]
    return {"input_ids": tokens, "labels": labels}


def _structure(row: Row, column: str) -> Any:
    """Return a cell that holds a list. In a sheet, that is written as JSON."""
    value = row.value(column)
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        raise row.refuse(f"has no list in JSON in '{column}'") from None


def _message(row: Row, given: Any) -> Message:
    """Take a message in OpenAI's form, or in ShareGPT's."""
    if not isinstance(given, dict):
        raise row.refuse(f'has {given!r:.40} where a message with a "role" and a "content" belongs')
    own = {key.lower(): value for key, value in given.items() if value is not None}
    role = str(own.pop("role", None) or own.pop("from", None)).strip().lower()
    content = own.pop("content", None) or own.pop("value", None) or ""
    if isinstance(content, list) and all(isinstance(x, dict) and "text" in x for x in content):
        content = "".join(str(part["text"]) for part in content)
    if _ROLES.get(role, role) not in _KNOWN_ROLES:
        raise row.refuse(f"has the role '{role:.40}', which is none of {', '.join(_KNOWN_ROLES)}")
    role = _ROLES.get(role, role)
    may_be_empty = own.get("tool_calls") or role not in ("user", "assistant")
    if not isinstance(content, str) or not (content.strip() or may_be_empty):
        raise row.refuse(f"has a message of the {role}'s without any text")
    return own | {"role": role, "content": content.replace("\r\n", "\n")}


def _common_start(a: Sequence[int], b: Sequence[int]) -> int:
    return next(
        (i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b))
    )


class Reader:
    def __init__(self, config: "_core.GenerationConfig", wishes: Wishes) -> None:
        _extras.require("train", "tokenizers")
        self._config, self._wishes = config, wishes
        self._vocabulary = Vocabulary(config.folder)
        self._encoder = ChatEncoder(self._vocabulary)
        self._longest = self._learnt = self._tokens = self._cut = 0

    def _length(self, otherwise: int) -> int:
        return max(2, min(self._wishes.max_length or otherwise, self._config.context_length))

    def _task(
        self, name: str, path: Path, samples: Iterable[Sample], facts: dict[str, str]
    ) -> Task:
        if self._wishes.loss not in (None, "next_token"):
            raise InvalidArgument(
                "a language model learns from text with next_token; leave --loss out"
            )

        def counted() -> Iterator[Sample]:
            for ids, learnt in samples:
                self._longest, self._tokens = max(self._longest, len(ids)), self._tokens + len(ids)
                self._learnt += sum(end - max(start, 1) for start, end in learnt)
                yield ids, learnt

        records = require_some(Records(counted(), _collate), path)
        facts["Tokens"] = f"{self._tokens:,}, of which {self._learnt:,} are learnt"
        if self._cut:
            facts["Tokens"] += f"; {self._cut} examples are cut to --max-length {self._longest}"
        # A few examples must still make enough steps.
        size = min(8 if len(records) >= 256 else 4, max(1, _BATCH_TOKENS // self._longest))
        return Task(name, records, "next_token", batch_size=size, facts=facts)

    def _blocks(self, tokens: Iterator[int]) -> Iterator[Sample]:
        """Cut tokens into blocks. They overlap by one token, so that all are learnt."""
        length = self._length(_BLOCK_LENGTH)
        block = list(itertools.islice(tokens, length))
        while len(block) > 1:
            yield block, [(0, len(block))]
            block = [block[-1], *itertools.islice(tokens, length - 1)]

    def _document(self, parts: Iterable[str]) -> Iterator[int]:
        for i, part in enumerate(parts):
            yield from self._vocabulary.encode(part, special=i == 0)
        yield from self._config.eos[:1]

    def of_path(self, path: Path) -> Task:
        kind = format_of(path)
        if kind == "folder":
            raise InvalidArgument(f"a language model reads one file, and '{path}' is a folder")
        if kind == "text":
            return self._of_text(path)
        return self._of_table(self._wishes.columns.open(path))

    def _of_text(self, path: Path) -> Task:
        def parts() -> Iterator[str]:
            with open_text(path) as file:
                while part := file.read(_CHARACTERS_AT_ONCE) + file.readline(_CHARACTERS_AT_ONCE):
                    if "\0" in part:
                        raise InvalidArgument(f"'{path}' is not text in UTF-8; save it as that")
                    yield part

        return self._task("continuing text", path, self._blocks(self._document(parts())), {})

    def _turns(self, messages: list[Message], tools: Any) -> Iterator[Sample]:
        """Yield a conversation as one sample, or as several if the template rewrites its past."""
        ids: list[int] = []
        learnt: list[tuple[int, int]] = []
        for i in (
            i for i, message in enumerate(messages) if message["role"] == "assistant" and i > 0
        ):
            whole = self._encoder.encode(messages[: i + 1], tools, prompts=False)
            start = _common_start(self._encoder.encode(messages[:i], tools), whole)
            # What the template writes after the end of a turn is never generated.
            ends = [k + 1 for k in range(start, len(whole)) if whole[k] in self._config.eos]
            whole = whole[: ends[-1]] if ends else whole
            if whole[: len(ids)] != ids:
                yield ids, learnt
                learnt = []
            ids = whole
            learnt.append((start, len(whole)))
        yield ids, learnt

    def _answer(self, prompt: str, answer: str) -> Iterator[Sample]:
        """A model without a chat template learns the answer as the prompt's next line."""
        if self._vocabulary.has_template:
            messages = [
                {"role": "user", "content": prompt},
                {"role": "assistant", "content": answer},
            ]
            yield from self._turns(messages, None)
        else:
            ids = list(self._document([f"{prompt}\n{answer}"]))
            yield (
                ids,
                [(_common_start(self._vocabulary.encode(prompt, special=True), ids), len(ids))],
            )

    def _fitting(self, row: Row, samples: Iterator[Sample]) -> Iterator[Sample]:
        length = self._length(_CONVERSATION_LENGTH)
        try:
            whole = list(samples)
        except Error as error:
            raise InvalidArgument(f"{row.place}: {error}") from None
        if not whole[0][1]:
            raise row.refuse("has no reply of the assistant's to learn")
        if whole[0][1][0][0] >= length:
            raise InvalidArgument(
                f"{row.place} has {whole[0][1][0][0]} tokens before its first reply, and "
                f"--max-length is {length}; raise that, or shorten the example"
            )
        self._cut += any(len(ids) > length for ids, _ in whole)
        for ids, learnt in whole:
            if kept := [(start, min(end, length)) for start, end in learnt if start < length]:
                yield ids[: kept[-1][1]], kept

    def _conversation(self, row: Row, column: str) -> Iterator[Sample]:
        given = _structure(row, column)
        if not isinstance(given, list):
            raise row.refuse(f"has no list of messages in '{column}'")
        tools = _structure(row, "tools") if row.cells.get("tools") else None
        return self._turns([_message(row, each) for each in given], tools)

    def _exchange(self, row: Row, names: list[str]) -> Iterator[Sample]:
        """The columns between the first and the last add to the prompt, if they have text."""
        more = [row.text(x) for x in names[1:-1] if str(row.cells.get(plain_name(x)) or "").strip()]
        return self._answer("\n\n".join([row.text(names[0]), *more]), row.text(names[-1]))

    def _of_table(self, table: Table) -> Task:
        columns = self._wishes.columns
        forms = [*usual.CONVERSATIONS, *usual.EXCHANGES, *usual.TEXTS]
        names = columns.find_inputs(table, forms, "the conversations or the texts")
        first = next(table.rows(), None)
        cell = first and first.cells.get(plain_name(names[0]))
        is_chat = len(names) == 1 and (
            (plain_name(names[0]),) in usual.CONVERSATIONS
            or isinstance(cell, list)
            or str(cell).replace(" ", "").startswith('[{"')
        )
        if not is_chat and (len(names) == 1 or columns.label):
            names += filter(None, [columns.find_label(table, is_needed=False)])
        facts = {"Columns": " with ".join(f"'{name}'" for name in names)}
        if not is_chat and len(names) == 1:
            documents = (self._document([row.text(names[0])]) for row in table.rows())
            blocks = itertools.chain.from_iterable(map(self._blocks, documents))
            return self._task("continuing text", table.path, blocks, facts)
        if self._vocabulary.has_template:
            _extras.require("train", "jinja2")
        if is_chat:
            self._vocabulary.template(has_tools=False)
        samples = itertools.chain.from_iterable(
            self._fitting(
                row, self._conversation(row, names[0]) if is_chat else self._exchange(row, names)
            )
            for row in table.rows()
        )
        return self._task("replying as the assistant", table.path, samples, facts)
