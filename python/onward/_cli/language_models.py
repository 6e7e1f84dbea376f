"""Loading a language model as the flags say."""

import argparse
from typing import Any

from onward import genai
from onward._cli import flags, sessions


def add_arguments(parser: argparse.ArgumentParser, *, has_cache: bool = True) -> flags.Group:
    """Add the flags that say how it is loaded and run, and return the group of the first kind."""
    group = parser.add_argument_group("what to load")
    flags.add(group, "--variant")
    flags.add(group, "--quantize")
    running = flags.add_running(parser)
    if has_cache:
        flags.add(running, "--cache-type")
        flags.add(running, "--cache-size")
    else:
        parser.set_defaults(cache_type=None, cache_size=None)
    return group


def load(arguments: argparse.Namespace, name: str, **adapters: Any) -> genai.TextModel:
    return genai.load(
        name,
        **adapters,
        variant=arguments.variant,
        quantize=arguments.quantize,
        cache_type=arguments.cache_type,
        cache_size=arguments.cache_size,
        options=sessions.options_of(arguments),
        providers=arguments.provider,
    )
