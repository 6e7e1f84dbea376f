"""Run a program, Python's or native, with Onward in the place of onnxruntime."""

import hashlib
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from onward import compat
from onward._cli.output import print_error
from onward._cli.programs import become
from onward._search_paths import put_first
from onward.errors import Fail, NoSuchFile

USAGE = "onward exec [-h] (SCRIPT | COMMAND | -m MODULE | -c CODE) [ARGUMENTS...]"

_LIBRARY_VARIABLES = ("ORT_DYLIB_PATH", "ONNXRUNTIME_SHARED_LIBRARY_PATH", "ORT_LIB_PATH")
"""Rust's binding, Go's and onnxruntime-genai open the file that these name."""

_BINARY_MARKS = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
"""Linux's binaries start with the first, and those of macOS with one of the others."""


def _is_python(path: str) -> bool:
    with open(path, "rb") as file:
        line = file.readline(4096)
    return path.endswith(".py") or (line.startswith(b"#!") and b"python" in line)


def _is_native(path: str) -> bool:
    """Tell a binary, or a script for another interpreter, from all that Python can run."""
    if sys.platform == "win32":
        return path.lower().endswith((".exe", ".bat", ".cmd"))
    if not os.path.isfile(path) or _is_python(path):
        return False
    with open(path, "rb") as file:
        start = file.read(4)
    return start in _BINARY_MARKS or (start.startswith(b"#!") and os.access(path, os.X_OK))


def _command(name: str) -> list[str]:
    """Return the command that starts a program.

    A Python script runs on this interpreter, which has Onward, whichever one its first line names.
    """
    is_here = os.path.exists(Path(name, "__main__.py") if os.path.isdir(name) else name)
    if name.startswith("-"):
        return [sys.executable, name]
    if is_here:
        return [name] if _is_native(name) else [sys.executable, name]
    path = shutil.which(name)
    if path is None:
        raise NoSuchFile(f"there is no script '{name}', here or on PATH; check the name")
    return [sys.executable, path] if _is_python(path) else [path]


def _suits_the_loader(path: str) -> bool:
    """The loader's lists have no quoting for their separators, nor for the start of a variable."""
    return not any(character in path for character in " :;$")


def _for_the_loader(folder: Path) -> Path:
    """Return the folder, or else a link to it that the loader's lists can hold."""
    if sys.platform == "win32" or _suits_the_loader(str(folder)):
        return folder
    temporary = tempfile.gettempdir() if _suits_the_loader(tempfile.gettempdir()) else "/tmp"
    digest = hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]
    link = Path(temporary, f"onward-{os.getuid()}-{digest}")
    try:
        link.symlink_to(folder)
    except FileExistsError:
        # Whoever owns the link decides what is loaded.
        if link.lstat().st_uid != os.getuid() or not link.is_symlink() or link.readlink() != folder:
            link = Path(tempfile.mkdtemp(prefix="onward-", dir=temporary), "lib")
            link.symlink_to(folder)
    return link


def _offer_native_library() -> None:
    library = compat.library_path()
    os.environ.update(dict.fromkeys(_LIBRARY_VARIABLES, str(library)))
    folder = _for_the_loader(library.parent)
    if sys.platform == "win32":
        put_first("PATH", folder)
    elif sys.platform == "darwin":
        put_first("DYLD_LIBRARY_PATH", folder)
    else:
        put_first("LD_LIBRARY_PATH", folder)
        # A program's RPATH comes before that list, and often leads to an onnxruntime of its own.
        put_first("LD_PRELOAD", folder / library.name)


def main(arguments: Sequence[str]) -> int:
    """Replace this process with the program, in an environment that leads it to Onward."""
    try:
        command = _command(arguments[0])
        compat.install()
        _offer_native_library()
        become([*command, *arguments[1:]])
    except NoSuchFile as error:
        print_error(error, as_json=False)
    except OSError as error:
        print_error(Fail(f"cannot run '{arguments[0]}': {error.strerror}"), as_json=False)
    return 1
