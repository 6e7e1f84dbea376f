"""Runs the checks of this folder in the environment that has PyTorch, which `./dev` makes."""

import os
import subprocess
import sys
from pathlib import Path

import onward
import pytest

from support.ranks import assert_checks_pass

HOME = Path(os.environ.get("ONWARD_TORCH", "~/.cache/onward/export-env")).expanduser()


QUICK = ("check_families", "check_whisper")


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(path, marks=[] if path.stem in QUICK else [pytest.mark.full])
        for path in sorted(Path(__file__).parent.glob("check_*.py"))
    ],
    ids=lambda path: path.stem,
)
def test_with_pytorch(path):
    environment = {**os.environ, "PYTHONPATH": str(Path(onward.__file__).parents[1])}
    subprocess.run(
        [HOME / "bin" / "python", "-m", "pytest", "-q", path], env=environment, check=True
    )


@pytest.mark.full
@pytest.mark.parametrize("ranks", [2, 4])
def test_on_ranks(ranks):
    assert_checks_pass(
        ranks,
        Path(__file__).with_name("on_ranks.py"),
        python=HOME / "bin" / "python",
        PYTHONPATH=Path(onward.__file__).parents[1],
        ONWARD_LIBRARY_PATH=Path(sys.prefix) / "lib",
    )
