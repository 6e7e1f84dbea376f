"""`onward-test-runner`. The program itself lies in the package, where the manifest can find it."""

import sys

from onward import _binaries
from onward._cli.programs import become


def main() -> None:
    program = _binaries.FOLDER / "onward-test-runner"
    become([str(program), *sys.argv[1:]])
