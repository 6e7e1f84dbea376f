"""Run a Python program with Onward in the place of onnxruntime."""

import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from onward import compat
from onward._cli.output import print_error
from onward._cli.programs import become
from onward.errors import Fail, NoSuchFile

USAGE = "onward exec [-h] (SCRIPT | COMMAND | -m MODULE | -c CODE) [ARGUMENTS...]"


def _is_python(path: str) -> bool:
    with open(path, "rb") as file:
        line = file.readline(4096)
    return path.endswith(".py") or (line.startswith(b"#!") and b"python" in line)


def _command(name: str) -> list[str]:
    """Return the command that starts a program.

    A Python script runs on this interpreter, which has Onward, whichever one its first line names.
    """
    is_here = os.path.exists(Path(name, "__main__.py") if os.path.isdir(name) else name)
    if name.startswith("-") or is_here:
        return [sys.executable, name]
    path = shutil.which(name)
    if path is None:
        raise NoSuchFile(f"there is no script '{name}', here or on PATH; check the name")
    return [sys.executable, path] if _is_python(path) else [path]


def main(arguments: Sequence[str]) -> int:
    """Replace this process with the program, which sees no other change to its environment."""
    try:
        command = _command(arguments[0])
        compat.install()
        become([*command, *arguments[1:]])
    except NoSuchFile as error:
        print_error(error, as_json=False)
    except OSError as error:
        print_error(Fail(f"cannot run '{arguments[0]}': {error.strerror}"), as_json=False)
    return 1
