"""Compiling for a platform: a wheel, or an archive of the C library.

Each has a build folder of its own. They compile the engine with the same commands, so ccache does
that once for the platform.
"""

import json
import os
import re
import shutil
import sys
from pathlib import Path

from packages.places import SOURCE, WORK, run
from packages.platforms import GLIBC, MAC, Platform

ABIS = {"3.10": "cp310-cp310", "3.11": "cp311-cp311", "3.12": "cp312-abi3"}
"""The last is the stable ABI, which serves each later Python too."""


def _definitions(platform: Platform) -> dict[str, object]:
    toolchain = platform.toolchain()
    licences = WORK / platform.name / "licenses"
    licences.mkdir(parents=True, exist_ok=True)
    for name, path in toolchain.licences.items():
        shutil.copyfile(path, licences / f"{name}.txt")
    return toolchain.definitions | {"ONWARD_LICENCES": licences}


def _audit(platform: Platform, wheel: Path) -> None:
    run(sys.executable, "-m", "twine", "check", "--strict", wheel)
    if "abi3" in wheel.name:
        run(sys.executable, "-m", "abi3audit", "--strict", wheel)
    if platform.wheel_tag.startswith("manylinux"):
        report = run(sys.executable, "-m", "auditwheel", "show", "--json", wheel)
        needed = re.match(r"manylinux_2_(\d+)", json.loads(report)["overall_tag"])
        if not needed or int(needed[1]) > int(GLIBC.removeprefix("2.")):
            raise SystemExit(f"{report}\ndev: {wheel.name} needs more than glibc {GLIBC}")


def build_wheel(platform: Platform, python: str, path: Path) -> None:
    definitions = _definitions(platform) | {
        "ONWARD_TARGET_PYTHON": platform.python(python),
        "ONWARD_TARGET_NUMPY": platform.numpy_headers(),
    }
    settings = {f"cmake.define.{name}": value for name, value in definitions.items()} | {
        "build-dir": WORK / platform.name / f"python-{python}",
        "wheel.py-api": "",
        "wheel.tags": f"{ABIS[python]}-{platform.wheel_tag}",
    }
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", path.parent]
    flags = [f"-C{name}={value}" for name, value in settings.items()]
    directml = os.environ.get("ONWARD_DIRECTML_DLL", "") if platform.is_windows else ""
    run(*command, *flags, SOURCE, ONWARD_DIRECTML_DLL=directml)
    _audit(platform, path)


def build_library(platform: Platform, version: str, path: Path) -> None:
    folder = WORK / platform.name / "library"
    definitions = _definitions(platform) | {"CMAKE_INSTALL_LIBDIR": "lib"}
    if providers := os.environ.get("ONWARD_PROVIDERS"):
        definitions["ONWARD_PROVIDERS"] = providers
    flags = [f"-D{name}={value}" for name, value in definitions.items()]
    run("cmake", "-S", SOURCE, "-B", folder, "-G", "Ninja", "-UONWARD_PROVIDERS", *flags)
    run("cmake", "--build", folder, "--target", "onward")
    name = path.name.removesuffix(".zip").removesuffix(".tar.gz")
    run("cmake", "--install", folder, "--strip", "--prefix", path.parent / name)
    kind = "zip" if platform.is_windows else "gztar"
    shutil.make_archive(
        str(path.parent / name), kind, path.parent, name, owner="root", group="root"
    )
    if platform is MAC:
        # This shows that the extension links. The wheel is not kept: Zig gives each binary a C++
        # runtime of its own, so the extension might not catch the engine's exceptions.
        build_wheel(platform, "3.12", path.parent / wheel_name(platform, "3.12", version))


def wheel_name(platform: Platform, python: str, version: str) -> str:
    return f"onward-{version}-{ABIS[python]}-{platform.wheel_tag}.whl"


def library_name(platform: Platform, version: str) -> str:
    return f"libonward-{version}-{platform.name}." + ("zip" if platform.is_windows else "tar.gz")
