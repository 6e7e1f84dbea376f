"""Replays what fuzzing has found, and tries some mutants. `./dev fuzz` does the real fuzzing."""

import os
import subprocess

import pytest
from conftest import SEED
from fuzz_seeds import TARGETS, save, write_seeds
from vast_windows import vast_window

from support.paths import ROOT, built

PROGRAM = built("tests/fuzz/onward_fuzz")
MUTANTS = dict.fromkeys(TARGETS, 4000) | {"safetensors": 2000, "table": 3000}


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    root = tmp_path_factory.mktemp("seeds")
    write_seeds(root)
    return root


def replay(target, folders, mutants, latest):
    done = subprocess.run(
        [PROGRAM, str(SEED), str(mutants), latest, *folders],
        env=os.environ | {"ONWARD_FUZZ_TARGET": target},
        capture_output=True,
        timeout=1200,
    )
    assert done.returncode == 0, f"{latest}:\n{done.stderr.decode(errors='replace')[:4000]}"
    files = sum(len(list(folder.iterdir())) for folder in folders)
    assert done.stdout.decode() == f"{files} files and {mutants} mutants\n"


@pytest.mark.parametrize("target", TARGETS)
def test_nothing_is_found(target, seeds, tmp_path):
    folders = [seeds / target, *(ROOT / "tests/fuzz/findings").glob(target)]
    replay(target, folders, MUTANTS[target], tmp_path / "latest")


def test_nor_among_vast_windows(rng, tmp_path):
    for _ in range(2000):
        save(tmp_path, "graph", vast_window(rng).SerializeToString())
    replay("graph", [tmp_path / "graph"], 0, tmp_path / "latest")
