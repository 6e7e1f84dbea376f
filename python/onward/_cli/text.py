"""What the commands for language models share."""

import argparse
import io
import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from onward import genai
from onward._cli import common
from onward._cli.output import note, plain, print_json
from onward._options import SessionOptions
from onward.errors import InvalidArgument
from onward.genai._guidance import KINDS

MODEL_HELP = "a folder, or owner/repo on the Hugging Face Hub"

_SEARCH: dict[str, tuple[Any, str]] = {
    "max_new_tokens": (int, "(default: 256, if the model names none)"),
    "min_new_tokens": (int, "no EOS before this many"),
    "temperature": (float, "switches sampling on, or off if it is 0"),
    "top_k": (int, "sample from this many tokens"),
    "top_p": (float, "sample from the fewest tokens that have this probability"),
    "seed": (int, "makes sampling repeat"),
    "num_beams": (int, "beam search, whose text comes at the end"),
    "repetition_penalty": (float, "1 is none"),
    "presence_penalty": (float, "lowers the score of each token that has been generated"),
    "frequency_penalty": (float, "the same, once for each time"),
    "no_repeat_ngram_size": (int, "no run of this many tokens comes twice"),
}


def _setting(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    try:
        return name.replace("-", "_"), json.loads(value)
    except (ValueError, RecursionError):
        raise argparse.ArgumentTypeError(
            f"expected a name and a value in JSON, such as suppress_tokens=[5,6], got '{text}'"
        ) from None


def _contents(name: str) -> str:
    try:
        return Path(name).read_text("utf-8-sig")
    except OSError as error:
        raise argparse.ArgumentTypeError(f"cannot read '{name}': {error.strerror}") from None
    except UnicodeError:
        raise argparse.ArgumentTypeError(f"cannot read '{name}'; save it as UTF-8") from None


def _schema(text: str) -> str:
    return text if text.lstrip().startswith("{") else _contents(text)


def add_search_argument(add: Callable[..., object], meaning: str) -> None:
    add(
        "--search",
        type=_setting,
        action="append",
        default=[],
        metavar="NAME=JSON",
        help=f"{meaning}, such as min_p=0.1; may be repeated",
    )


def add_quantize_argument(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument(
        "--quantize", choices=("int8", "int4"), help="round the weights of a model in safetensors"
    )


def add_adapter_argument(parser: "argparse._ActionsContainer", meaning: str) -> None:
    parser.add_argument("--adapter", metavar="FOLDER", help=f"a LoRA adapter {meaning}")


def add_template_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--template",
        type=_setting,
        action="append",
        default=[],
        metavar="NAME=JSON",
        help="a keyword for the chat template, such as enable_thinking=false; may be repeated",
    )


def _add_cache_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cache-type",
        choices=("float32", "float16", "bfloat16"),
        help="of the KV cache (default: what the file declares, or float16 with --quantize)",
    )
    parser.add_argument(
        "--cache-size",
        type=common.byte_count,
        metavar="BYTES",
        help="the most that the KV cache may take, such as 2G (default: half of the free memory)",
    )


def add_model_arguments(parser: argparse.ArgumentParser, *, has_cache: bool = True) -> None:
    """Add the flags that say how a language model is loaded."""
    parser.add_argument("--variant", help="of an export's files, such as q4 for model_q4.onnx")
    add_quantize_argument(parser)
    if has_cache:
        _add_cache_arguments(parser)
    else:
        parser.set_defaults(cache_type=None, cache_size=None)
    parser.add_argument(
        "--threads", type=common.positive, default=0, help="(default: one for each core)"
    )
    common.add_precision_argument(parser)
    common.add_provider_arguments(parser)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("search; the defaults are the model's").add_argument
    for name, (kind, meaning) in _SEARCH.items():
        add(
            "--" + name.replace("_", "-"),
            type=kind,
            metavar="N" if kind is int else "X",
            help=meaning,
        )
    add_search_argument(add, "any other search option")
    add("--stop", action="append", metavar="TEXT", help="end before this; may be repeated")
    add = (
        parser.add_argument_group("the form of the text")
        .add_mutually_exclusive_group()
        .add_argument
    )
    add("--json-schema", type=_schema, metavar="SCHEMA", help="a JSON schema, or its file")
    add("--regex", metavar="PATTERN", help="a regular expression")
    add("--grammar", type=_contents, metavar="FILE", help="a grammar in Lark or GBNF")
    add_adapter_argument(parser, "to generate with")
    add_model_arguments(parser)


def session_options(arguments: argparse.Namespace) -> SessionOptions:
    return SessionOptions(
        intra_op_num_threads=arguments.threads,
        strict_providers=arguments.strict_providers,
        precision=arguments.precision,
    )


def load(arguments: argparse.Namespace, name: str, **adapters: Any) -> genai.TextModel:
    return genai.load(
        name,
        **adapters,
        variant=arguments.variant,
        quantize=arguments.quantize,
        cache_type=arguments.cache_type,
        cache_size=arguments.cache_size,
        options=session_options(arguments),
        providers=arguments.provider,
    )


def keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the search options as keywords. `--stop` is not among them."""
    others = dict(arguments.search)
    for name in others.keys() & {"messages", "prompt", "self", "stop", "stream", "tools"}:
        raise InvalidArgument(f"there is no search option '{name}'")
    return {name: getattr(arguments, name) for name in (*_SEARCH, *KINDS)} | others


def prepare_input() -> None:
    """Read a file or a pipe as UTF-8, leaving what cannot be decoded for `checked` to find."""
    if isinstance(sys.stdin, io.TextIOWrapper):
        encoding = sys.stdin.encoding if sys.stdin.isatty() else "utf-8-sig"
        sys.stdin.reconfigure(encoding=encoding, errors="surrogateescape", newline=None)


def checked(text: str) -> str:
    """Return text from standard input, or raise an error if it could not be decoded."""
    if re.search("[\0\udc80-\udcff]", text):
        raise InvalidArgument("standard input is not text in UTF-8; save it as that")
    return text


def printable(text: str) -> str:
    """Make a model's text safe to print, so that it cannot send codes to the terminal."""
    if not sys.stdout.isatty():
        return text
    return "".join(
        plain(c) if c not in "\n\t" and (c < " " or "\x7f" <= c < "\xa0") else c for c in text
    )


def show(stream: genai.TextStream, *, as_json: bool) -> None:
    """Print the text as it comes, and then the speed, even after Ctrl-C."""
    try:
        for piece in stream:
            if not as_json:
                print(printable(piece), end="", flush=True)
    finally:
        stream.close()
        read, count = stream.prompt_tokens - stream.cached_tokens, len(stream.tokens)
        # The first token comes from the prompt's logits, and an EOS is not among the tokens.
        steps = max(count - (stream.finish_reason != "eos"), 0)
        speeds = read / (stream.prompt_seconds or 1), steps / (stream.seconds or 1)
        if as_json:
            print_json(
                {
                    "text": stream.text,
                    "tokens": stream.tokens,
                    "finish_reason": stream.finish_reason,
                    "prompt_tokens": stream.prompt_tokens,
                    "cached_tokens": stream.cached_tokens,
                    "prompt_tokens_per_second": speeds[0],
                    "tokens_per_second": speeds[1],
                }
                | ({"logprobs": [x._asdict() for x in stream.logprobs]} if stream.logprobs else {})
            )
            sys.stdout.flush()
        else:
            print(flush=True)
            note(f"Read {read} at {speeds[0]:.0f}/s, wrote {count} at {speeds[1]:.1f} tokens/s")
