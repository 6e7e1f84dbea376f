"""Gather our binaries, and what else a GPU machine with no network lacks, into one folder."""

import argparse
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from parts import CASES, KIT, ROOT, RUNNER

LIMIT_MIB = 55
PACKAGES = ["pytest-xdist==3.9.0", "execnet==2.1.2"]
"""These are pure Python, so they suit any machine."""


def copy_onward(kit: Path, build: Path, python: str) -> None:
    """Copy the package, with its engine and its extension for that Python, and the test runner."""
    extension = f"_core.cpython-{python.replace('.', '')}-*.so"
    package = kit / "python/onward"
    shutil.copytree(
        ROOT / "python/onward", package, ignore=shutil.ignore_patterns("__pycache__", "*.so")
    )
    built = next((ROOT / "python/onward").glob(extension), None)
    if built is None:
        raise SystemExit(f"there is no extension for Python {python}; run `./dev gpu pack`")
    shutil.copy2(built, package)
    shutil.copy2(build / "tools" / RUNNER.name, kit / RUNNER)


def archive_cases(target: Path) -> None:
    script = ROOT / "tests/python/support/onnx_cases.py"
    cases = subprocess.check_output([sys.executable, script], text=True).splitlines()[-1]
    with tarfile.open(target, "w:gz", compresslevel=6) as archive:
        # Pictures are decoded on the CPU, by libraries that the machine may lack.
        archive.add(cases, ".", filter=lambda each: None if "image_decoder" in each.name else each)


def install_packages(target: Path, packages: list[str], python: str) -> None:
    flags = ["--quiet", "--disable-pip-version-check", "--root-user-action=ignore", "--no-compile"]
    flags += ["--no-deps", "--only-binary=:all:", f"--python-version={python}"]
    pip = [sys.executable, "-m", "pip", "install", *flags, "--target", target]
    if subprocess.run([*pip, *packages]).returncode != 0:
        raise SystemExit(f"pip could not fetch all of {', '.join(packages)}; see its message")


def pack(kit: Path, build: Path, more: list[str], python: str) -> float:
    """Make the kit, and return its size in MiB. An earlier kit stays until this one is whole."""
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as folder:
        draft = Path(folder) / "kit"
        copy_onward(draft, build, python)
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
    parser.add_argument("--python", required=True, help="its version there")
    arguments = parser.parse_args()
    mib = pack(KIT, ROOT / "build/gpu", arguments.packages, arguments.python)
    print(
        f"{KIT.name}/ has {mib:.1f} MiB. Take it along with the sources, and there: ./dev gpu run"
    )


if __name__ == "__main__":
    main()
