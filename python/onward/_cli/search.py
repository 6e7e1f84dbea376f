"""What `generate` and `chat` share: the flags that say how a text's tokens are chosen."""

import argparse
from pathlib import Path
from typing import Any

from onward import _extras, genai
from onward._cli import flags, language_models
from onward.errors import InvalidArgument
from onward.genai._guidance import KINDS

_OPTIONS: dict[str, tuple[Any, str]] = {
    "max_new_tokens": (int, "write at most this many tokens (256, if the model names no limit)"),
    "min_new_tokens": (int, "write at least this many tokens"),
    "temperature": (float, "switches sampling on, or off if it is 0"),
    "top_k": (int, "sample from this many tokens"),
    "top_p": (float, "sample from the fewest tokens that have this probability"),
    "repetition_penalty": (float, "above 1, lowers the score of each token that has come before"),
    "presence_penalty": (float, "lowers the score of each token that has been generated"),
    "frequency_penalty": (float, "the same, once for each time"),
    "no_repeat_ngram_size": (int, "no run of this many tokens comes twice"),
}


def _contents(name: str) -> str:
    try:
        return Path(name).read_text("utf-8-sig")
    except OSError as error:
        raise argparse.ArgumentTypeError(f"cannot read '{name}': {error.strerror}") from None
    except UnicodeError:
        raise argparse.ArgumentTypeError(f"cannot read '{name}'; save it as UTF-8") from None


def _schema(text: str) -> str:
    return text if text.lstrip().startswith("{") else _contents(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add(parser, "model", "such as HuggingFaceTB/SmolLM2-135M-Instruct")
    group = parser.add_argument_group("the search, whose defaults are the model's")
    add = group.add_argument
    for name, (kind, meaning) in _OPTIONS.items():
        metavar = "N" if kind is int else "X"
        add("--" + name.replace("_", "-"), type=kind, metavar=metavar, help=meaning)
    flags.add(group, "--seed", "those of sampling")
    flags.add(group, "--num-beams", "the text then comes at the end")
    flags.add(group, "--search")
    add("--stop", action="append", metavar="TEXT", help="end before this; may be repeated")

    form = parser.add_argument_group("the form of the text").add_mutually_exclusive_group()
    add = form.add_argument
    add("--json-schema", type=_schema, metavar="SCHEMA", help="a JSON schema, or its file")
    add("--regex", metavar="PATTERN", help="a regular expression")
    add("--grammar", type=_contents, metavar="FILE", help="a grammar in Lark or GBNF")
    flags.add(language_models.add_arguments(parser), "--adapter")


def load(arguments: argparse.Namespace) -> genai.TextModel:
    if any(getattr(arguments, kind) is not None for kind in KINDS):
        _extras.require("genai", "llguidance")
    model = language_models.load(arguments, arguments.model, adapter=arguments.adapter)
    if model._model._config.transcribes:
        raise InvalidArgument(f"'{arguments.model}' hears speech; use `onward transcribe`")
    return model


def keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the search options as keywords. `--stop` is not among them."""
    others = dict(arguments.search)
    for name in others.keys() & {"messages", "prompt", "self", "stop", "stream", "tools"}:
        raise InvalidArgument(f"there is no search option '{name}'")
    return {
        name: getattr(arguments, name) for name in (*_OPTIONS, "seed", "num_beams", *KINDS)
    } | others
