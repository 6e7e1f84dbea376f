"""`onward-test-runner`. The program itself lies in the package, where the manifest can find it."""

import sys
from pathlib import Path

from onward._cli.programs import become


def main() -> None:
    program = Path(__file__).parents[1] / "onward-test-runner"
    become([str(program), *sys.argv[1:]])
