"""Continue a prompt with a language model."""

import argparse
import sys

from onward._cli import text
from onward._cli.text import MODEL_HELP as MODEL_HELP


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prompt", help="the text, or - to read it from standard input")
    text.add_arguments(parser)


def main(arguments: argparse.Namespace) -> None:
    prompt = arguments.prompt
    if prompt == "-":
        text.prepare_input()
        prompt = text.checked(sys.stdin.read())
    stream = text.load(arguments, arguments.model, adapter=arguments.adapter).stream(
        prompt, stop=arguments.stop, **text.keywords(arguments)
    )
    text.show(stream, as_json=arguments.json)
