"""Reading a finished package."""

import json
import tarfile
import zipfile
from pathlib import Path
from typing import Any


def files_in(package: Path) -> dict[str, bytes]:
    if package.name.endswith(".tar.gz"):
        with tarfile.open(package) as tar:
            return {each.name: tar.extractfile(each).read() for each in tar if each.isfile()}
    with zipfile.ZipFile(package) as archive:
        return {name: archive.read(name) for name in archive.namelist() if not name.endswith("/")}


def manifest_of(package: Path) -> dict[str, Any]:
    """Return the manifest that is nearest to the package's top, or nothing if it has none."""
    try:
        files = files_in(package)
    except (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile):
        return {}
    names = [name for name in files if name.endswith("/manifest.json")]
    return json.loads(files[min(names, key=lambda name: name.count("/"))]) if names else {}
