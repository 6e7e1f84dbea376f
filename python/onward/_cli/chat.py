"""Talk with a language model. Each line is a message, and Ctrl-D ends the chat."""

import argparse
import contextlib
import sys
from collections.abc import Iterator

from onward._cli import text
from onward._cli.text import MODEL_HELP as MODEL_HELP


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--system", metavar="TEXT", help="the instructions that come first")
    text.add_arguments(parser)


def _lines() -> Iterator[str]:
    is_terminal = sys.stdin.isatty()
    if is_terminal:
        with contextlib.suppress(ImportError):
            import readline  # noqa: F401  (It gives `input` editing and a history.)
    with contextlib.suppress(EOFError):
        while True:
            if line := input("> " if is_terminal else "").strip():
                yield line


def main(arguments: argparse.Namespace) -> None:
    model = text.load(arguments)
    messages = [{"role": "system", "content": arguments.system}] if arguments.system else []
    for line in _lines():
        messages.append({"role": "user", "content": line})
        reply = model.chat(messages, stream=True, **text.keywords(arguments))
        try:
            text.show(reply, as_json=arguments.json)
        except KeyboardInterrupt:  # At a terminal it ends the reply alone.
            if not sys.stdin.isatty():
                raise
        messages.append({"role": "assistant", "content": reply.text})
