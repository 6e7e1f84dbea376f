"""Onward, under onnxruntime's name. See `onward.compat`."""

import sys as _sys

try:
    import onward as _onward
except ModuleNotFoundError as _error:
    raise ImportError(
        f"this process has inherited `onward exec`, but {_sys.executable} has no Onward; install "
        "it there, or start the process without that PYTHONPATH"
    ) from _error

from onward import *  # noqa: F403

from . import _missing, _tools, capi  # noqa: F401

__onward__ = _onward.__version__
"""This attribute tells the stand-in from the real package."""
__version__ = "1.32.0"
"""Programs compare versions, so this is that of the onnxruntime whose API Onward has."""
package_name = "onnxruntime"
version = __version__
cuda_version = ""


def get_version_string() -> str:  # type: ignore[no-redef]
    """Return `__version__`."""
    return __version__


def __getattr__(name: str) -> object:
    raise AttributeError(_missing.explain(f"{__name__}.{name}"))


_sys.meta_path.insert(0, _tools.Finder())
_sys.meta_path.append(_missing.Finder())
