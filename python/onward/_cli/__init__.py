"""The `onward` command. Each subcommand is a module with `add_arguments` and `main`."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence
from types import ModuleType

import onward
from onward._cli import exec
from onward._cli.output import escape_what_cannot_be_encoded, print_error

_COMMANDS = (
    *("run", "info", "bench", "profile", "optimize", "quantize", "compare", "train"),
    *("generate", "chat", "transcribe", "convert", "serve", "providers", "check", "manifest"),
)
_WITHOUT_MODEL = ("providers", "check", "manifest", "serve")


def _module(command: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{command}")


def _parser(first: str) -> argparse.ArgumentParser:
    """If the first argument names a command, the others are not imported."""
    # Abbreviated flags would stop working whenever a similar flag is added.
    parser = argparse.ArgumentParser(
        "onward", description="Run, train and generate with ONNX models.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"onward {onward.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in [first] if first in _COMMANDS else _COMMANDS:
        module = _module(name)
        command = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__, allow_abbrev=False
        )
        if name not in _WITHOUT_MODEL:
            command.add_argument(
                "model", help=getattr(module, "MODEL_HELP", "a path, or hf://owner/repo/file.onnx")
            )
        module.add_arguments(command)
        command.add_argument("--json", action="store_true", help="print JSON, for scripts")
    commands.add_parser("exec", help=exec.__doc__, description=exec.__doc__, usage=exec.USAGE)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    escape_what_cannot_be_encoded()
    # Everything after `exec` belongs to the program, flags included.
    if len(argv) > 1 and argv[0] == "exec" and argv[1] not in ("-h", "--help"):
        return exec.main(argv[1:])
    parser = _parser(argv[0] if argv else "")
    arguments = parser.parse_args(argv)
    if arguments.command == "exec":
        parser.error(f"expected a program to run: {exec.USAGE}")
    try:
        status = _module(arguments.command).main(arguments)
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
