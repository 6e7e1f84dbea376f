"""Where the repository is, and the programs that were built from it."""

import os
from pathlib import Path

ROOT = Path(__file__).parents[3]
TESTS = ROOT / "tests/python"


def built(program):
    """Return the program's path in the build that is under test."""
    return ROOT / "build" / os.environ.get("ONWARD_TEST_PRESET", "release") / program


RUNNER = built("tools/onward-test-runner")
EXCLUSIONS = TESTS / "operators/onnx_exclusions.txt"
