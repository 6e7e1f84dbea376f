"""Starting jobs under real MPI."""

import os
import subprocess
import sys
from pathlib import Path

from conftest import SEED

from support.paths import TESTS

MPIEXEC = Path(sys.executable).with_name("mpiexec")
CHECKS = TESTS / "training/on_ranks"
HANG_SECONDS = 600
"""A job that takes this long has hung, since every job here takes far less."""


def environment(more):
    own = {"ONWARD_TEST_SEED": str(SEED), "PYTHONPATH": str(TESTS)}
    return os.environ | own | {name: str(value) for name, value in more.items()}


def run_job(*command, launcher=(MPIEXEC,), **more):
    """Run a job under the launcher, and return its status and all that it printed."""
    done = subprocess.run(
        [*launcher, *map(str, command)],
        env=environment(more),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=HANG_SECONDS,
    )
    return done.returncode, done.stdout


def assert_checks_pass(ranks, *arguments, python=sys.executable, **more):
    """Each rank runs the same tests, and they train together."""
    pytest = [python, "-m", "pytest", "-qx", "-p", "no:cacheprovider"]
    status, output = run_job("-n", ranks, *pytest, *arguments, RANKS=ranks, **more)
    assert (status, output.count(" passed")) == (0, ranks), output
