"""Borrowing the Python tools of an installed onnxruntime.

Those tools rewrite files, and call `onnxruntime.InferenceSession` when they must run one. They are
imported as submodules of the stand-in, so their sessions are Onward's.
"""

import functools
import importlib.util
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

PACKAGES = ("onnxruntime.quantization", "onnxruntime.tools", "onnxruntime.transformers")


def installed_folder() -> Path | None:
    """Return the folder of the real package, which the stand-in hides."""
    folders = (Path(entry, "onnxruntime") for entry in sys.path)
    return next((each for each in folders if (each / "quantization/__init__.py").is_file()), None)


class Finder:
    """An import hook that takes the packages of tools from the installed onnxruntime.

    It comes first among the finders, since the stand-in has a small `transformers` of its own.
    """

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        folder = installed_folder() if name in PACKAGES else None
        return PathFinder.find_spec(name, [str(folder)]) if folder else None


@functools.cache
def native_module() -> ModuleType | None:
    """Load the installed extension module, in which the tools round weights to a few bits."""
    folder = installed_folder()
    # The stand-in has taken the module's own name, of which the loader needs only the last part.
    name = f"{__name__}.onnxruntime_pybind11_state"
    spec = PathFinder.find_spec(name, [str(folder / "capi")]) if folder else None
    if spec is None or spec.loader is None:
        return None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
