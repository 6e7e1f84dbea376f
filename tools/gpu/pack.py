"""Gather what a GPU machine with no network lacks, into a folder that git ignores."""

import argparse
import shutil
import subprocess
import sys
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

from parts import CASES, KIT, ROOT

LIMIT_MIB = 55
PACKAGES = [f"nanobind=={version('nanobind')}", "pytest-xdist==3.9.0", "execnet==2.1.2"]
"""These are pure Python, so they suit any machine."""


def copy_libraries(target: Path) -> None:
    """Copy the headers that the build here has found, and utf8proc's sources."""
    found = ROOT / "build/release/dependencies"
    if not (found / "utf8proc.c").exists():
        raise SystemExit("utf8proc's sources are missing; run `./dev gpu pack`, which fetches them")
    shutil.copytree(found, target, ignore_dangling_symlinks=True)


def archive_cases(target: Path) -> None:
    script = ROOT / "tests/python/support/onnx_cases.py"
    cases = subprocess.check_output([sys.executable, script], text=True).splitlines()[-1]
    with tarfile.open(target, "w:gz", compresslevel=6) as archive:
        archive.add(cases, ".")


def install_packages(target: Path, packages: list[str], python: str) -> None:
    flags = ["--quiet", "--disable-pip-version-check", "--root-user-action=ignore", "--no-compile"]
    flags += ["--no-deps", "--only-binary=:all:", f"--python-version={python}"]
    pip = [sys.executable, "-m", "pip", "install", *flags, "--target", target]
    if subprocess.run([*pip, *packages]).returncode != 0:
        raise SystemExit(f"pip could not fetch all of {', '.join(packages)}; see its message")


def pack(kit: Path, more: list[str], python: str) -> float:
    """Make the kit, and return its size in MiB. An earlier kit stays until this one is whole."""
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as folder:
        draft = Path(folder) / "kit"
        copy_libraries(draft / "include")
        archive_cases(draft / CASES)
        install_packages(draft / "python", PACKAGES + more, python)
        mib = sum(path.stat().st_size for path in draft.rglob("*")) / 2**20
        if mib > LIMIT_MIB:
            raise SystemExit(f"it would take {mib:.0f} MiB, over {LIMIT_MIB}; name fewer packages")
        shutil.rmtree(kit, ignore_errors=True)
        shutil.move(draft, kit)
    return mib


def main() -> None:
    parser = argparse.ArgumentParser("./dev gpu pack", description=__doc__)
    parser.add_argument(
        "packages", nargs="*", help="more that it lacks, as pip names them; name their needs too"
    )
    parser.add_argument("--python", default="3.12", help="its version there (default: 3.12)")
    arguments = parser.parse_args()
    mib = pack(KIT, arguments.packages, arguments.python)
    print(
        f"{KIT.name}/ has {mib:.1f} MiB. Take it along with the sources, and there: ./dev gpu run"
    )


if __name__ == "__main__":
    main()
