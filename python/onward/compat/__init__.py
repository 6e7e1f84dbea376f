"""Making `import onnxruntime` give Onward, in programs that cannot be edited.

The folder `site` beside this file holds a small package of that name, and one for
onnxruntime_genai. Putting the folder first on the path is all that is done, so no other package's
files are touched. Their metadata is in egg-info folders, since the build backend keeps any
dist-info out of a wheel.

Programs in other languages take the file at `library_path()` for onnxruntime's native library.
"""

import importlib
import sys
from pathlib import Path

from onward import _binaries
from onward._search_paths import put_first
from onward.errors import Fail

__all__ = ["install", "library_path"]

_SITE = str(Path(__file__).absolute().with_name("site"))


def install() -> None:
    """From now on onnxruntime and onnxruntime_genai are Onward, here and in child processes.

    Call it before anything imports them.
    """
    for name in ("onnxruntime", "onnxruntime_genai"):
        if name in sys.modules and not hasattr(sys.modules[name], "__onward__"):
            raise Fail(
                f"{name} has been imported already; call onward.compat.install() before the "
                "other imports, or start the program with `onward exec`"
            )
    sys.path[:] = [_SITE, *(entry for entry in sys.path if entry != _SITE)]
    put_first("PYTHONPATH", _SITE)
    importlib.invalidate_caches()


def library_path() -> Path:
    """Return the file that stands in for onnxruntime's native library.

    It needs the engine that lies beside it. So link to it, or copy both.
    """
    names = {"win32": "onnxruntime.dll", "darwin": "libonnxruntime.1.dylib"}
    return _binaries.FOLDER / names.get(sys.platform, "libonnxruntime.so.1")
