"""The exceptions that Onward raises, under onnxruntime's names. A session survives all of them."""

__all__ = [
    "DeviceReset",
    "EPFail",
    "EngineError",
    "Error",
    "Fail",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelLoadCanceled",
    "ModelLoaded",
    "ModelRequiresCompilation",
    "NoModel",
    "NoSuchFile",
    "NotFound",
    "NotImplemented",
    "RuntimeException",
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


class NotFound(Error):
    """A config entry has not been set."""


# onnxruntime's other exceptions, for programs that catch them. Onward raises none of these.


class RuntimeException(Error):
    """Onward raises `InvalidArgument` or `Fail` for a node that fails."""


class EPFail(Error):
    """A provider failed."""


class EngineError(Error):
    """The engine failed."""


class DeviceReset(Error):
    """A device was reset."""


class NoModel(Error):
    """A session has no model."""


class ModelLoaded(Error):
    """A session has a model already."""


class ModelLoadCanceled(Error):
    """Loading was cancelled."""


class ModelRequiresCompilation(Error):
    """A model must be compiled first."""
