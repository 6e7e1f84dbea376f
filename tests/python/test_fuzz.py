"""Replays what fuzzing has found, and tries some mutants. `./dev fuzz` does the real fuzzing."""

import os
import subprocess
from pathlib import Path

import pytest
from conftest import SEED
from fuzz_seeds import TARGETS, write_seeds
from helpers import built

ROOT = Path(__file__).parents[2]
PROGRAM = built("tests/fuzz/onward_fuzz")
MUTANTS = 4000


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    root = tmp_path_factory.mktemp("seeds")
    write_seeds(root)
    return root


@pytest.mark.parametrize("target", TARGETS)
def test_nothing_is_found(target, seeds, tmp_path):
    folders = [seeds / target, *(ROOT / "tests/fuzz/findings").glob(target)]
    latest = tmp_path / "latest"
    done = subprocess.run(
        [PROGRAM, str(SEED), str(MUTANTS), latest, *folders],
        env=os.environ | {"ONWARD_FUZZ_TARGET": target},
        capture_output=True,
        timeout=1200,
    )
    assert done.returncode == 0, f"{latest}:\n{done.stderr.decode(errors='replace')[:4000]}"
    files = sum(len(list(folder.iterdir())) for folder in folders)
    assert done.stdout.decode() == f"{files} files and {MUTANTS} mutants\n"
