"""Onward, under onnxruntime-genai's name. See `onward.compat`."""

# It explains itself if this Python has no Onward.
import onnxruntime as _stand_in  # type: ignore[import-untyped]
from onward.genai import *  # noqa: F403

__onward__ = _stand_in.__onward__
"""Tells this package from the real one."""
__version__ = "0.18.0"
"""That of the onnxruntime-genai whose API this is."""


def __getattr__(name: str) -> object:
    raise AttributeError(_stand_in._missing.explain(f"{__name__}.{name}"))
