"""The list of packages, and which of them a folder lacks."""

import hashlib
import os
import runpy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from packages import binaries, nuget, source
from packages.contents import manifest_of
from packages.platforms import PLATFORMS

PATTERNS = ["onward-*.whl", "onward-*.tar.gz", "libonward-*", "Onward.Native.*.nupkg"]


@dataclass(frozen=True)
class Part:
    name: str
    file: str
    build: Callable[[Path], None]
    """This writes the file at a path, whose folder is its own to work in."""
    needs: Sequence["Part"] = ()
    bundles: Path | None = None

    def is_in(self, folder: Path) -> bool:
        path = folder / self.file
        if not path.exists():
            return False
        if self.bundles is None:
            return True
        digest = hashlib.sha256(self.bundles.read_bytes()).hexdigest()
        return any(x["sha256"] == digest for x in manifest_of(path)["binaries"])


def version_in(tree: Path, *variables: str) -> str:
    """Return the version that a source tree gives its packages, under those variables alone."""
    version = runpy.run_path(str(tree / "cmake/wheel_version.py"))["version"]
    return version({name: os.environ.get(name, "") for name in variables})


def all_parts(tree: Path, folder: Path) -> list[Part]:
    version = version_in(tree, "ONWARD_PROVIDERS")
    directml = os.environ.get("ONWARD_DIRECTML_DLL")
    parts = [Part("source", f"onward-{version_in(tree)}.tar.gz", source.build_distribution)]
    for_dotnet = {}
    for platform in PLATFORMS:
        bundles = Path(directml) if directml and platform.is_windows else None
        named = version_in(tree, "ONWARD_PROVIDERS", "ONWARD_DIRECTML_DLL") if bundles else version
        for python in binaries.ABIS if platform.dotnet_name else ():
            file = binaries.wheel_name(platform, python, named)
            build = partial(binaries.build_wheel, platform, python)
            parts.append(Part(f"{platform.name}-wheel-{python}", file, build, bundles=bundles))
        file = binaries.library_name(platform, version)
        build = partial(binaries.build_library, platform, version)
        parts.append(Part(f"{platform.name}-library", file, build))
        if platform.dotnet_name:
            for_dotnet[platform] = parts[-1]
    archives = {platform: folder / part.file for platform, part in for_dotnet.items()}
    build = partial(nuget.build, archives, version)
    return [*parts, Part("nuget", nuget.file_name(version), build, list(for_dotnet.values()))]


def choose(parts: list[Part], names: Sequence[str]) -> list[Part]:
    """Return the parts that have all the words of one of the names, and those that they need."""
    chosen = []
    for name in names:
        found = [part for part in parts if set(name.split("-")) <= set(part.name.split("-"))]
        if not found:
            known = "\n".join(f"  {part.name}" for part in parts)
            raise SystemExit(f"dev: no part is named '{name}'; use some words of these:\n{known}")
        chosen += [each for part in found for each in (*part.needs, part)]
    return [part for part in parts if part in chosen or not names]


def outdated(folder: Path, commit: str) -> list[Path]:
    """Return our packages in a folder that are damaged, or are from another commit."""
    ours = sorted(path for pattern in PATTERNS for path in folder.glob(pattern) if path.is_file())
    return [path for path in ours if manifest_of(path).get("commit") != commit]
