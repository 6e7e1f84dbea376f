"""`onward-test-runner`. The program itself lies in the package, where the manifest can find it."""

import os
import sys
from pathlib import Path


def main() -> None:
    program = Path(__file__).parents[1] / "onward-test-runner"
    os.execv(program, [str(program), *sys.argv[1:]])
