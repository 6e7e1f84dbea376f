"""Models on the Hugging Face Hub, named as hf://owner/repo[@revision]/file.onnx."""

from __future__ import annotations

import errno
import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onward import _core
from onward._files import is_pipe, spool
from onward.errors import Fail, InvalidArgument, InvalidGraph, InvalidProtobuf, NoSuchFile

if TYPE_CHECKING:
    from huggingface_hub import HfUri

_STORAGE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES, errno.EIO)


def parse_address(address: str) -> HfUri:
    from huggingface_hub import errors, parse_hf_uri

    try:
        uri = parse_hf_uri(address)
    except errors.HfUriError as error:
        raise InvalidArgument(f"expected hf://owner/repo[@revision]/path: {error}") from error
    if uri.is_bucket:
        raise InvalidArgument(f"'{address}' is in a bucket; fetch it with `hf buckets cp`")
    return uri


def version_of(uri: HfUri) -> dict[str, Any]:
    """Returns the keywords that the Hub's client takes beside a repository's name."""
    return {"revision": uri.revision} | ({} if uri.type == "model" else {"repo_type": uri.type})


def _storage_fault(error: Exception) -> str | None:
    """Returns the reason if the error is the disk's, and otherwise None."""
    if isinstance(error, OSError) and (error.filename or error.errno in _STORAGE_ERRORS):
        return str(error)
    # The Xet client passes the system's error on as text.
    code = re.search(r"\(os error (\d+)\)", str(error))
    return os.strerror(int(code[1])) if code and int(code[1]) in _STORAGE_ERRORS else None


@contextmanager
def reaching(address: str) -> Iterator[None]:
    """Turns the errors of the Hub's client into Onward's."""
    from huggingface_hub import constants, errors

    try:
        yield
    except errors.HFValidationError as error:
        raise InvalidArgument(f"'{address}' is not a valid address: {error}") from error
    except Exception as error:  # The network's errors have no common base.
        response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
        status = getattr(response, "status_code", None)
        if status in (401, 403, 404):
            raise NoSuchFile(
                f"the Hub has no file '{address}' that you may read; check the name, "
                "or log in with `hf auth login`"
            ) from error
        if reason := _storage_fault(error):
            raise Fail(
                f"cannot write '{address}' to the cache '{constants.HF_HUB_CACHE}': {reason}; "
                "make room or allow writing there, or name another folder in HF_HUB_CACHE"
            ) from error
        cause = f"status {status}" if status else type(error).__name__
        raise Fail(
            f"cannot reach the Hugging Face Hub for '{address}' ({cause}); "
            "check the connection, or give the path of a local file"
        ) from error


def download(address: str) -> Path:
    """Fetches one file into the Hub's cache, unless it is there, and returns its path."""
    from huggingface_hub import hf_hub_download

    uri = parse_address(address)
    if not uri.path_in_repo:
        raise InvalidArgument(f"expected hf://owner/repo/file.onnx, got '{address}'")
    with reaching(address):
        return Path(hf_hub_download(uri.id, uri.path_in_repo, **version_of(uri)))


def _read_from_pipe(pipe: Path) -> Path:
    path = spool(pipe)
    try:
        locations = _core.external_data_files(path)
    except InvalidProtobuf as error:
        raise InvalidProtobuf(str(error).replace(str(path), str(pipe))) from None
    if locations:
        raise InvalidArgument(
            f"the model from the pipe '{pipe}' keeps its weights in '{min(locations)}'; give the "
            "path of the model's own file, so that they can be found beside it"
        )
    return path


def resolve_model(name: str) -> Path:
    """Returns the path of a file that holds the model.

    One on the Hub is downloaded, with its external data, and one in a pipe is copied.
    """
    if not name.startswith("hf://"):
        return _read_from_pipe(Path(name)) if is_pipe(name) else Path(name)
    path = download(name)
    for location in _core.external_data_files(path):
        relative = posixpath.normpath(location)
        if relative.startswith(("/", "../")):
            raise InvalidGraph(f"'{name}' keeps data at '{location}', outside its folder")
        download(f"{name.rpartition('/')[0]}/{relative}")
    return path
