"""Reading text from standard input, and printing what a model writes."""

import io
import re
import sys

from onward import genai
from onward._cli.output import note, plain, print_json
from onward.errors import InvalidArgument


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
            note(
                f"Read {read} tokens at {speeds[0]:.0f} tokens/s, "
                f"and wrote {count} at {speeds[1]:.1f} tokens/s"
            )
