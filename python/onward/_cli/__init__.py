"""The `onward` command. Each subcommand is a module with `add_arguments` and `main`."""

import argparse
import os
import sys
from collections.abc import Sequence

import onward
from onward._cli import (
    bench,
    chat,
    check,
    compare,
    convert,
    exec,
    generate,
    info,
    manifest,
    optimize,
    profile,
    providers,
    run,
    serve,
    train,
    transcribe,
)
from onward._cli.output import escape_what_cannot_be_encoded, print_error

_COMMANDS = {
    "run": run,
    "info": info,
    "bench": bench,
    "profile": profile,
    "optimize": optimize,
    "compare": compare,
    "train": train,
    "generate": generate,
    "chat": chat,
    "transcribe": transcribe,
    "convert": convert,
    "serve": serve,
    "providers": providers,
    "check": check,
    "manifest": manifest,
}
_WITHOUT_MODEL = (providers, check, manifest, serve)


def _parser() -> argparse.ArgumentParser:
    # Abbreviated flags would stop working whenever a similar flag is added.
    parser = argparse.ArgumentParser(
        "onward", description="Run, train and generate with ONNX models.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"onward {onward.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        command = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__, allow_abbrev=False
        )
        if module not in _WITHOUT_MODEL:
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
    parser = _parser()
    arguments = parser.parse_args(argv)
    if arguments.command == "exec":
        parser.error(f"expected a program to run: {exec.USAGE}")
    try:
        status = _COMMANDS[arguments.command].main(arguments)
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
