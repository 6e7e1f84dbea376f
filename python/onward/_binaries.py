"""Where the package keeps its engine, to which the extension links."""

import os
import sys
from pathlib import Path

FOLDER = Path(__file__).absolute().with_name("lib")

if sys.platform == "win32":
    # The folder leaves the search again, or other packages would find our onnxruntime.dll in it.
    with os.add_dll_directory(str(FOLDER)):
        from onward import _core  # noqa: F401
