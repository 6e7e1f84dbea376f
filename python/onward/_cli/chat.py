"""Talk with a language model. Each line is a message, and Ctrl-D ends the chat."""

import argparse
import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from onward import _extras, errors, genai
from onward._cli import flag_values, search, text
from onward._cli.output import note, print_error

Messages = list[dict[str, Any]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--system", metavar="TEXT", help="the instructions that come first")
    add(
        "--template",
        type=flag_values.setting,
        action="append",
        default=[],
        metavar="NAME=JSON",
        help="a keyword for the chat template, such as enable_thinking=false; may be repeated",
    )
    search.add_arguments(parser)


def _keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    return search.keywords(arguments) | {"chat_template_kwargs": dict(arguments.template)}


def _lines() -> Iterator[str]:
    text.prepare_input()
    is_terminal = sys.stdin.isatty()
    if is_terminal:
        note("Type a message. Ctrl-C stops a reply, and Ctrl-D ends the chat")
        with contextlib.suppress(ImportError):
            import readline  # noqa: F401  (It gives `input` editing and a history.)
    with contextlib.suppress(EOFError):
        while True:
            yield input("> " if is_terminal else "")


def _take_turn(
    model: genai.TextModel, before: Messages, line: str, arguments: argparse.Namespace
) -> Messages:
    """Print the reply to a line, and return the conversation with both added."""
    keywords = _keywords(arguments)
    whole = [*before, {"role": "user", "content": line}]
    messages = model.trim_chat(whole, **keywords)
    reply = model.chat(messages, stream=True, stop=arguments.stop, **keywords)
    if dropped := (len(whole) - len(messages)) // 2:
        turns = "turn" if dropped == 1 else f"{dropped} turns"
        note(f"Dropped the oldest {turns}, since the conversation has outgrown the model's context")
    try:
        text.show(reply, as_json=arguments.json)
    except KeyboardInterrupt:  # At a terminal, Ctrl-C ends only the reply.
        if not sys.stdin.isatty():
            raise
    return [*messages, {"role": "assistant", "content": reply.text}]


def main(arguments: argparse.Namespace) -> int:
    """Run the chat. A turn that fails is left out, and a script learns of it from the status."""
    _extras.require("genai", "tokenizers", "jinja2", purpose="chat")
    model = search.load(arguments)
    messages = [{"role": "system", "content": arguments.system}] if arguments.system else []
    # A mistake that would fail every turn, such as a wrong option, fails before anything is typed.
    model.trim_chat([*messages, {"role": "user", "content": ""}], **_keywords(arguments))
    has_failed = False
    for line in _lines():
        try:
            if message := text.checked(line).strip():
                messages = _take_turn(model, messages, message, arguments)
        except (errors.Error, MemoryError) as error:
            print_error(error, as_json=arguments.json)
            note("The conversation goes on without that message")
            has_failed = True
        except KeyboardInterrupt:  # Ctrl-C came while the model was reading the prompt.
            if not sys.stdin.isatty():
                raise
            print()
    return int(has_failed and not sys.stdin.isatty())
