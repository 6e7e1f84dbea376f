"""Runs the checks of this folder in the environment that has PyTorch, which `./dev` makes."""

import os
import subprocess
import sys
from pathlib import Path

import onward
import pytest

from support.gpus import on_cuda_double
from support.ranks import assert_checks_pass

HOME = Path(os.environ.get("ONWARD_TORCH", "~/.cache/onward/export-env")).expanduser()


QUICK = ("check_families", "check_peft", "check_whisper")


def run_checks(path, **more):
    environment = {**os.environ, "PYTHONPATH": str(Path(onward.__file__).parents[1]), **more}
    subprocess.run(
        [HOME / "bin" / "python", "-m", "pytest", "-q", path], env=environment, check=True
    )


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(path, marks=[] if path.stem in QUICK else [pytest.mark.full])
        for path in sorted(Path(__file__).parent.glob("check_*.py"))
    ],
    ids=lambda path: path.stem,
)
def test_with_pytorch(path):
    run_checks(path)


@pytest.mark.full
def test_the_families_on_the_cuda_double(tmp_path):
    run_checks(Path(__file__).with_name("on_cuda.py"), **on_cuda_double(tmp_path))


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
