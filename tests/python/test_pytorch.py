"""Runs the tests of with_pytorch/ in the environment that has PyTorch, which `./dev` makes."""

import os
import subprocess
from pathlib import Path

import onward
import pytest

HOME = Path(os.environ.get("ONWARD_TORCH", "~/.cache/onward/export-env")).expanduser()


@pytest.mark.full
@pytest.mark.parametrize(
    "path",
    sorted(Path(__file__).parent.glob("with_pytorch/check_*.py")),
    ids=lambda path: path.stem,
)
def test_with_pytorch(path):
    environment = {**os.environ, "PYTHONPATH": str(Path(onward.__file__).parents[1])}
    subprocess.run(
        [HOME / "bin" / "python", "-m", "pytest", "-q", path], env=environment, check=True
    )
