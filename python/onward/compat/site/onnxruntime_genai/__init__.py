"""Onward, under onnxruntime-genai's name. See `onward.compat`."""

# If this Python has no Onward, this import raises an error that says so.
import onnxruntime as _stand_in  # type: ignore[import-untyped]
from onward.genai import *  # noqa: F403

__onward__ = _stand_in.__onward__
"""This attribute tells the stand-in from the real package."""
__version__ = "0.18.0"
"""This is the version of onnxruntime-genai whose API Onward has."""


def __getattr__(name: str) -> object:
    raise AttributeError(_stand_in._missing.explain(f"{__name__}.{name}"))
