"""The manifest that the build writes beside its binaries; cmake/Manifest.cmake makes it."""

import hashlib
import json
from pathlib import Path
from typing import Any

from onward.errors import Fail, NoSuchFile

FORMAT = 1
_IN_PREFIX = "share/onward/manifest.json"
_FIELDS = {
    **dict.fromkeys(["version", "commit", "compiler", "system"], str),
    **dict.fromkeys(["instruction_sets", "providers", "binaries", "dependencies"], list),
    "options": dict,
}


def locate(place: Path | None = None) -> Path:
    """Finds the manifest at a path, in a package's folder or in a CMake prefix.

    By default it finds this package's own.
    """
    place = place or Path(__file__).parent
    for path in (place, place / "manifest.json", place / _IN_PREFIX):
        if path.is_file():
            return path
    raise NoSuchFile(
        f"there is no manifest in '{place}'; name the folder that Onward is installed in"
    )


def _has_texts(entries: list[Any], *keys: str) -> bool:
    return all(isinstance(each[key], str) for each in entries for key in keys)


def read(path: Path) -> dict[str, Any]:
    try:
        manifest: dict[str, Any] = json.loads(path.read_bytes())
        if manifest["format"] > FORMAT:
            raise Fail(f"'{path}' has format {manifest['format']}; upgrade Onward to read it")
        if not (
            all(isinstance(manifest[name], kind) for name, kind in _FIELDS.items())
            and (manifest["binaries"] or manifest["system"] == "source")
            and _has_texts(manifest["binaries"], "path", "sha256")
            and _has_texts(manifest["dependencies"], "name", "version", "licence", "use")
        ):
            raise ValueError("a field is empty, or has the wrong type")
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise Fail(f"the manifest '{path}' is damaged ({error!r}); install Onward again") from None
    return manifest


def _problem(file: Path, expected: str) -> str:
    if not file.is_file():
        return "is missing"
    digest = hashlib.sha256()
    try:
        with file.open("rb") as stream:
            while block := stream.read(1 << 20):
                digest.update(block)
    except OSError as error:
        return f"cannot be read ({error.strerror})"
    return "" if digest.hexdigest() == expected else "has changed"


def verify(path: Path, manifest: dict[str, Any]) -> dict[str, str]:
    """Says what is wrong with each binary, if anything. The paths are relative to the manifest."""
    return {
        each["path"]: _problem(path.parent / each["path"], each["sha256"])
        for each in manifest["binaries"]
    }
