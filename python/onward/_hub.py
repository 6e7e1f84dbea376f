"""Models on the Hugging Face Hub, named as hf://owner/repo[@revision]/file.onnx."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from onward import _core
from onward.errors import Fail, InvalidArgument, InvalidGraph, NoSuchFile

_ADDRESS = re.compile(r"hf://(?P<repo>[^/]+/[^/@]+)(?:@(?P<revision>[^/]+))?/(?P<file>.+)")


@contextmanager
def reaching(address: str) -> Iterator[None]:
    """Turns the errors of the Hub's client into Onward's."""
    from huggingface_hub import errors

    try:
        yield
    except errors.HFValidationError as error:
        raise InvalidArgument(f"'{address}' is not a valid address: {error}") from error
    except Exception as error:  # The network's errors have no common base.
        response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
        if getattr(response, "status_code", None) in (401, 403, 404):
            raise NoSuchFile(
                f"the Hub has no file '{address}' that you may read; check the name, "
                "or log in with `hf auth login`"
            ) from error
        raise Fail(
            f"cannot reach the Hugging Face Hub for '{address}' ({type(error).__name__}); "
            "check the connection, or give the path of a local file"
        ) from error


def download(address: str) -> Path:
    """Fetches one file into the Hub's cache, unless it is there, and returns its path."""
    parts = _ADDRESS.fullmatch(address)
    if parts is None:
        raise InvalidArgument(f"expected hf://owner/repo/file.onnx, got '{address}'")
    from huggingface_hub import hf_hub_download

    with reaching(address):
        return Path(hf_hub_download(parts["repo"], parts["file"], revision=parts["revision"]))


def resolve_model(name: str) -> Path:
    """The local path of a model. One on the Hub is downloaded, with its external data."""
    if not name.startswith("hf://"):
        return Path(name)
    path = download(name)
    for location in _core.external_data_files(path):
        relative = posixpath.normpath(location)
        if relative.startswith(("/", "../")):
            raise InvalidGraph(f"'{name}' keeps data at '{location}', outside its folder")
        download(f"{name.rpartition('/')[0]}/{relative}")
    return path
