"""The systems that packages are for, and the compilers that build for them from Linux on x86-64."""

import shlex
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from packages.places import SOURCE, conda_install, installed, pip_install

GCC = "14.3"
GLIBC = "2.28"
ZIG = "0.17.1"
MACOS = "14.0"


@dataclass
class Toolchain:
    definitions: dict[str, object]
    """These are for CMake."""
    licences: dict[str, Path]
    """It compiles these libraries of its own in. Their names are the manifest's."""


def _manylinux(processor: str, system: str) -> Toolchain:
    def install(folder: Path) -> None:
        conda_install(folder, "linux-64", f"gxx_impl_{system}={GCC}", f"sysroot_{system}={GLIBC}")
        # This file makes each binary search the compiler's own folder for its libraries.
        for specs in folder.glob("lib/gcc/*/*/specs"):
            specs.unlink()

    home = installed(f"gcc-{GCC}-{processor}-glibc-{GLIBC}", install)
    prefix = home / f"bin/{processor}-conda-linux-gnu"
    definitions = {
        "CMAKE_SYSTEM_NAME": "Linux",
        "CMAKE_SYSTEM_PROCESSOR": processor,
        "CMAKE_C_COMPILER": f"{prefix}-gcc",
        "CMAKE_CXX_COMPILER": f"{prefix}-g++",
        "ONWARD_STATIC_RUNTIME": "ON",
    }
    licence = home / "share/licenses/gcc/RUNTIME.LIBRARY.EXCEPTION"
    return Toolchain(definitions, {"libstdc++": licence})


def _mingw() -> Toolchain:
    licences = {
        "libstdc++": Path("/usr/share/doc/gcc-mingw-w64-base/copyright"),
        "MinGW-w64": Path("/usr/share/doc/mingw-w64-common/copyright"),
    }
    return Toolchain({"CMAKE_TOOLCHAIN_FILE": SOURCE / "cmake/mingw-w64.cmake"}, licences)


def _zig() -> Toolchain:
    """Zig has Clang, a linker for macOS and that system's C headers, so it needs no SDK."""

    def install(folder: Path) -> None:
        pip_install(folder, f"ziglang=={ZIG}")
        zig, cache = shlex.quote(str(folder / "ziglang/zig")), shlex.quote(str(folder / "cache"))
        # Zig adds debugging information unless it is told not to.
        target = f"-target aarch64-macos.{MACOS} -g0"
        # CMake and ccache take a tool to be one file.
        for tool, flags in {"cc": target, "c++": target, "ar": "", "ranlib": ""}.items():
            command = f'ZIG_GLOBAL_CACHE_DIR={cache} exec {zig} {tool} {flags} "$@"'
            (folder / tool).write_text(f"#!/bin/sh\n{command}\n")
            (folder / tool).chmod(0o755)

    home = installed(f"zig-{ZIG}-macos-{MACOS}", install)
    definitions = {
        "CMAKE_SYSTEM_NAME": "Darwin",
        "CMAKE_SYSTEM_PROCESSOR": "arm64",
        "CMAKE_C_COMPILER": home / "cc",
        "CMAKE_CXX_COMPILER": home / "c++",
        "CMAKE_AR": home / "ar",
        "CMAKE_RANLIB": home / "ranlib",
        # Nothing is changed as it is installed, so Apple's tools for that are not needed.
        "CMAKE_BUILD_WITH_INSTALL_RPATH": "ON",
        "CMAKE_BUILD_WITH_INSTALL_NAME_DIR": "ON",
        "CMAKE_INSTALL_NAME_DIR": "@rpath",
        "CMAKE_INSTALL_NAME_TOOL": shutil.which("false"),
        "CMAKE_STRIP": "",
        "CMAKE_SHARED_LINKER_FLAGS": "-s",
    }
    return Toolchain(definitions, {"libc++": home / "ziglang/lib/libcxx/LICENSE.TXT"})


@dataclass(frozen=True)
class Platform:
    name: str
    toolchain: Callable[[], Toolchain]
    wheel_tag: str
    conda_name: str
    dotnet_name: str | None
    """A platform without one has only its C library packaged, since it has never run."""

    @property
    def is_windows(self) -> bool:
        return self.name.startswith("windows")

    def python(self, version: str) -> Path:
        """Return the folder of a Python for this platform, to build against and to test with."""

        def install(folder: Path) -> None:
            conda_install(folder, self.conda_name, "--no-pyc", f"python={version}", "pip")
            if self.is_windows and (folder / "lib").exists():
                # Packages for any system land where Linux would look for them.
                shutil.copytree(folder / f"lib/python{version}", folder / "Lib", dirs_exist_ok=True)
                shutil.rmtree(folder / "lib")

        return installed(f"{self.name}-python-{version}", install)

    def numpy_headers(self) -> Path:
        """An extension that is built with numpy 2 runs with numpy 1 too."""
        arguments = [
            "--platform",
            self.wheel_tag,
            "--python-version",
            "3.12",
            "--only-binary=:all:",
        ]
        name = f"{self.name}-numpy-2"
        return installed(name, lambda folder: pip_install(folder, *arguments, "numpy>=2")) / "numpy"


def _linux(processor: str, conda_name: str, dotnet_name: str) -> Platform:
    tag = f"manylinux_{GLIBC.replace('.', '_')}_{processor}"
    return Platform(
        f"linux-{processor}",
        partial(_manylinux, processor, conda_name),
        tag,
        conda_name,
        dotnet_name,
    )


LINUX_X86 = _linux("x86_64", "linux-64", "linux-x64")
LINUX_ARM = _linux("aarch64", "linux-aarch64", "linux-arm64")
WINDOWS = Platform("windows-x86_64", _mingw, "win_amd64", "win-64", "win-x64")
MAC = Platform("macos-arm64", _zig, f"macosx_{MACOS.replace('.', '_')}_arm64", "osx-arm64", None)
PLATFORMS = [LINUX_X86, LINUX_ARM, WINDOWS, MAC]
