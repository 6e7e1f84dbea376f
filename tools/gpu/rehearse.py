"""Try `./dev gpu run` here, on the emulation of CUDA and with the network cut off.

It runs in a copy of what would be taken along: the files that git does not ignore, and the kit.
The arguments are a Python that has PyTorch, and those of `./dev gpu run`.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from parts import KIT, ROOT

sys.path.append(str(ROOT / "tests/python"))
from support.gpus import on_cuda_double

COPY = ROOT / "build/gpu-rehearsal"
MINUTES = 200
"""The emulation is slow, and this machine may have few cores."""


def copy_tree() -> None:
    """The files keep their times, so that a second rehearsal builds only what has changed."""
    for old in COPY.glob("*"):
        if old.name != "build":
            shutil.rmtree(old) if old.is_dir() else old.unlink()
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (COPY / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, COPY / name)
    shutil.copytree(KIT, COPY / KIT.name)


def main(python: str, *arguments: str) -> int:
    copy_tree()
    emulated = COPY / "build/emulated"
    emulated.mkdir(parents=True, exist_ok=True)
    environment = os.environ | on_cuda_double(emulated)
    environment["PATH"] = f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}"
    command = [COPY / "dev", "gpu", "run", "--tiny", f"--minutes={MINUTES}", *arguments]
    offline = ["unshare", "--net", "--map-root-user"]
    return subprocess.run([*offline, *command], env=environment).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
