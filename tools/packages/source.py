"""The tree that packages are built from: a commit, its libraries' headers, and their licences."""

import json
import shutil
import sys
import tempfile
from importlib import metadata
from pathlib import Path

import nanobind

from packages.places import ROOT, SOURCE, WORK, run

CONFIGURED = ROOT / "build/release"
"""`./dev` has configured this build, which has found the libraries."""

DEBIAN_PACKAGES = {
    "dlpack": "libdlpack-dev",
    "fmt": "libfmt-dev",
    "highway": "libhwy-dev",
    "json": "nlohmann-json3-dev",
    "libjpeg-turbo": "libturbojpeg0-dev",
    "libpng": "libpng-dev",
    "libtiff": "libtiff-dev",
    "libwebp": "libwebp-dev",
    "OpenJPEG": "libopenjp2-7-dev",
    "protozero": "libprotozero-dev",
    "utf8proc": "libutf8proc-dev",
}


def _licences() -> dict[str, str]:
    """Return each library's licence, under its name in the manifest."""
    texts = {}
    for name, package in DEBIAN_PACKAGES.items():
        path = Path("/usr/share/doc", package, "copyright")
        if not path.exists():
            raise SystemExit(f"dev: {path} is missing; install {package}, with its documents")
        texts[name] = path.read_text()
    texts["nanobind"] = metadata.distribution("nanobind").read_text("licenses/LICENSE")
    # nanobind's copy of this library has its licence only in the first comment of each header.
    header = Path(nanobind.__file__).with_name("ext") / "robin_map/include/tsl/robin_map.h"
    texts["robin-map"] = "".join(header.read_text().partition("*/\n")[:2])
    return texts


def _manifest(commit: str, version: str) -> dict[str, object]:
    """The source can build every provider, and has no binaries."""
    with tempfile.TemporaryDirectory() as folder:
        run("cmake", f"-Dfolder={folder}", "-P", CONFIGURED / "WriteManifest.cmake")
        manifest = json.loads(Path(folder, "manifest.json").read_text())
    unbuilt = {"compiler": "none", "system": "source", "options": {}, "instruction_sets": []}
    return manifest | unbuilt | {"commit": commit, "version": version}


def check_out(commit: str) -> None:
    """Bring the tree to a commit. Unchanged files keep their times, and so are not rebuilt."""
    index = WORK / "index"
    SOURCE.mkdir(parents=True, exist_ok=True)
    git = ["git", "-C", ROOT, "--work-tree", SOURCE]
    run(*git, "read-tree", "-u", "--reset", commit, GIT_INDEX_FILE=index)


def complete(commit: str, version: str) -> None:
    """Add to the tree what is not in the repository."""
    libraries = SOURCE / "dependencies"
    shutil.rmtree(libraries, ignore_errors=True)
    shutil.copytree(CONFIGURED / "dependencies", libraries)
    (libraries / "licenses").mkdir()
    for name, text in _licences().items():
        (libraries / "licenses" / f"{name}.txt").write_text(text)
    (SOURCE / "manifest.json").write_text(json.dumps(_manifest(commit, version), indent=2) + "\n")


def build_distribution(path: Path) -> None:
    command = [sys.executable, "-m", "build", "--sdist", "--no-isolation", "--outdir", path.parent]
    run(*command, SOURCE, ONWARD_PROVIDERS="", ONWARD_DIRECTML_DLL="")
    run(sys.executable, "-m", "twine", "check", "--strict", path)
