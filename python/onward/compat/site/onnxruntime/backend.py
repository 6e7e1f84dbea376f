"""ONNX's backend interface."""

from onward.backend import *  # noqa: F403
