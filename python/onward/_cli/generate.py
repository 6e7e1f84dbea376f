"""Continue a prompt with a language model."""

import argparse
import sys

from onward._cli import search, text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    search.add_arguments(parser)
    parser.add_argument(
        "prompt", metavar="PROMPT", help="the text, or - to read it from standard input"
    )


def main(arguments: argparse.Namespace) -> None:
    prompt = arguments.prompt
    if prompt == "-":
        text.prepare_input()
        prompt = text.checked(sys.stdin.read())
    stream = search.load(arguments).stream(
        prompt, stop=arguments.stop, **search.keywords(arguments)
    )
    text.show(stream, as_json=arguments.json)
