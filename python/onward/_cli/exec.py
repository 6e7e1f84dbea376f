"""Run a Python program with Onward in the place of onnxruntime."""

import sys
from collections.abc import Sequence
from typing import NoReturn

from onward import compat
from onward._cli.programs import become

USAGE = "onward exec [-h] (SCRIPT | -m MODULE | -c CODE) [ARGUMENTS...]"


def main(arguments: Sequence[str]) -> NoReturn:
    """This process becomes Python itself, so the program sees nothing else that is different."""
    compat.install()
    become([sys.executable, *arguments])
