"""The folders that packaging uses, and its way of running other programs."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).parents[2]
WORK = ROOT / "build/package"
SOURCE = WORK / "source"
"""Every package is built from this copy of the last commit, so later edits reach none of them."""

CACHE = Path(os.environ.get("ONWARD_CACHE", "~/.cache/onward")).expanduser()


def say(message: str) -> None:
    print(f"dev: {message}", file=sys.stderr, flush=True)


def run(*command: object, **variables: object) -> str:
    """Run a program with further environment variables, and return what it printed."""
    done = subprocess.run(
        list(map(str, command)),
        env=os.environ | {name: str(value) for name, value in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if done.returncode:
        raise SystemExit(f"{done.stdout[-8000:]}\ndev: this failed: {' '.join(done.args)}")
    return done.stdout


def installed(name: str, install: Callable[[Path], object]) -> Path:
    """Return a folder in the cache, which `install` fills unless it has done so before."""
    folder = CACHE / "package" / name
    if not (folder / "ready").exists():
        say(f"installing into {folder}")
        shutil.rmtree(folder, ignore_errors=True)
        install(folder)
        (folder / "ready").touch()
    return folder


def conda_install(folder: Path, system: str, *arguments: str) -> None:
    if shutil.which("micromamba") is None:
        raise SystemExit("dev: packaging needs micromamba; install it, and run this again")
    command = ["micromamba", "create", "--quiet", "--yes", "--prefix", folder, "--platform", system]
    # micromamba cannot ask another system for its version.
    versions = {"CONDA_OVERRIDE_GLIBC": "2.28", "CONDA_OVERRIDE_OSX": "14.0"}
    run(*command, "-c", "conda-forge", *arguments, **versions)


def pip_install(folder: Path, *arguments: object) -> None:
    run(sys.executable, "-m", "pip", "install", "--target", folder, *arguments)
