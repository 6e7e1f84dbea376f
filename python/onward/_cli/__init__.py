"""The `onward` command. Each subcommand is a module with `add_arguments` and `main`."""

import os
import sys
import warnings
from collections.abc import Sequence

import onward
from onward._cli import commands, exec
from onward._cli.output import escape_what_cannot_be_encoded, format_warning, note, print_error
from onward._config import session_config
from onward._providers import listing_of

_HELP = ("-h", "--help")


def _without_command(argv: Sequence[str]) -> int:
    if argv and argv[0] == "--version":
        print(f"onward {onward.__version__}")
    elif argv and argv[0] in _HELP:
        print(commands.overview())
    else:
        for line in (commands.refusal(argv[0]) if argv else commands.overview()).split("\n"):
            note(line)
        return 2
    return 0


def _require_providers(names: Sequence[str]) -> None:
    """If --strict-providers is going to fail, make it do so before any download."""
    for name in names:
        if not listing_of(name).available:
            session_config(onward.SessionOptions(strict_providers=True), [name])


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:  # The process is the command's own.
        argv, warnings.formatwarning = sys.argv[1:], format_warning
    escape_what_cannot_be_encoded()
    if not argv or argv[0] not in commands.COMMANDS:
        return _without_command(argv)
    name, *rest = argv
    # Everything after `exec` belongs to the program, flags included.
    if name == "exec" and rest and rest[0] not in _HELP:
        return exec.main(rest)
    parser = commands.parser_of(name)
    arguments = parser.parse_args(rest)
    if name == "exec":
        parser.error("expected a program to run")
    try:
        if getattr(arguments, "strict_providers", False):
            _require_providers(arguments.provider)
        status = commands.module_of(name).main(arguments)
        sys.stdout.flush()
    except (onward.errors.Error, ImportError, MemoryError) as error:
        print_error(error, as_json=arguments.json)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # The reader has closed the pipe, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return status or 0
