"""Making `import onnxruntime` give Onward, in programs that cannot be edited.

The folder `site` beside this file holds a small package of that name, and one for
onnxruntime_genai. Putting the folder first on the path is all that is done, so no other package's
files are touched. Their metadata is in egg-info folders, since the build backend keeps any
dist-info out of a wheel.
"""

import importlib
import os
import sys
from pathlib import Path

from onward.errors import Fail

__all__ = ["install"]

_SITE = str(Path(__file__).absolute().with_name("site"))


def _python_path() -> str:
    others = os.environ.get("PYTHONPATH", "")
    parts = others.split(os.pathsep) if others else []
    return os.pathsep.join([_SITE, *(part for part in parts if part != _SITE)])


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
    os.environ["PYTHONPATH"] = _python_path()
    importlib.invalidate_caches()
