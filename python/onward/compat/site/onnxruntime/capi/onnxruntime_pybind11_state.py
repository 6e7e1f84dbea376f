"""Where onnxruntime keeps its exceptions."""

from onward import *  # noqa: F403
from onward.errors import *  # noqa: F403
