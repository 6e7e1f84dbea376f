"""The exceptions that Onward raises, under onnxruntime's names. A session survives all of them."""

__all__ = [
    "Error",
    "Fail",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "NoSuchFile",
    "NotImplemented",
]


class Error(RuntimeError):
    """The base of all the others."""


class Fail(Error):
    """Something went wrong that is neither the model's fault nor the arguments'."""


class InvalidArgument(Error, ValueError):
    """An input or an option has the wrong name, type, shape or value."""


class NoSuchFile(Error, FileNotFoundError):
    """A model, or a file that it names, does not exist."""


class InvalidProtobuf(Error):
    """A file is not an ONNX model, or is damaged."""


class InvalidGraph(Error):
    """A model breaks the rules of ONNX."""


class NotImplemented(Error):
    """A model is valid, but needs an operator or a type that Onward lacks."""
