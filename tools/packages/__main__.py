"""Build the last commit's packages. Those that are there already are kept."""

import argparse
import fcntl
import os
import shutil
import tempfile
import time
from pathlib import Path

from packages import source
from packages.parts import Part, all_parts, choose, outdated, version_in
from packages.places import ROOT, SOURCE, WORK, run, say

AMBIENT = ("CFLAGS", "CPPFLAGS", "CXXFLAGS", "LDFLAGS", "CMAKE_ARGS", "SKBUILD_")
"""These may hold flags for this machine alone, such as -march=native."""


def _build(part: Part, folder: Path) -> None:
    """A package takes its name in the folder only when it is whole, and has passed its checks."""
    say(f"building {part.name}")
    start = time.monotonic()
    with tempfile.TemporaryDirectory(dir=WORK) as scratch:
        part.build(Path(scratch, part.file))
        shutil.move(Path(scratch, part.file), folder / part.file)
    say(f"built {part.name} in {time.monotonic() - start:.0f} s")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev package", description=__doc__)
    parser.add_argument(
        "parts",
        nargs="*",
        metavar="PART",
        help="such as source, nuget, windows, library or linux-x86_64-wheel-3.12 (default: all)",
    )
    parser.add_argument("-o", "--output", type=Path, default=ROOT / "dist", metavar="FOLDER")
    parser.add_argument("--list", action="store_true", help="name the parts, and build nothing")
    arguments = parser.parse_args()
    folder = arguments.output.absolute()
    if directml := os.environ.get("ONWARD_DIRECTML_DLL"):
        if not os.path.isfile(directml):
            parser.error(f"there is no file '{directml}'; name a DirectML.dll")
        os.environ["ONWARD_DIRECTML_DLL"] = os.path.abspath(directml)

    for name in [name for name in os.environ if name.startswith(AMBIENT)]:
        del os.environ[name]

    WORK.mkdir(parents=True, exist_ok=True)
    with open(WORK / "lock", "w") as lock:
        # Two runs would share the source tree and the build folders.
        fcntl.flock(lock, fcntl.LOCK_EX)
        commit, seconds = run("git", "-C", ROOT, "log", "-1", "--format=%H %ct").split()
        os.environ["SOURCE_DATE_EPOCH"] = seconds
        source.check_out(commit)
        parts = choose(all_parts(SOURCE, folder), arguments.parts)
        if arguments.list:
            print("\n".join(f"{part.name:28}{part.file}" for part in parts))
            return
        if run("git", "-C", ROOT, "status", "--porcelain"):
            say(f"the packages are of commit {commit[:7]}, without the changes made since")
        source.complete(commit, version_in(SOURCE))
        folder.mkdir(parents=True, exist_ok=True)
        for path in outdated(folder, commit):
            say(f"removing {path.name}, which is not of that commit")
            path.unlink()
        if not all(part.is_in(folder) for part in parts):
            say("the first part of each platform compiles the engine, which takes many minutes")
        for part in parts:
            if not part.is_in(folder):
                _build(part, folder)
            print(os.path.relpath(folder / part.file))


if __name__ == "__main__":
    main()
