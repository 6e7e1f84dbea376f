"""Fetching what a model needs from the Hugging Face Hub, and no more."""

import json
import os
import posixpath
import re
from pathlib import Path

from onward import _core
from onward._hub import download, parse_address, reaching, resolve_model, version_of
from onward.errors import Error, Fail, NoSuchFile
from onward.errors import NotImplemented as Unsupported

_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*([@/].*)?")

_CONFIGS = ("genai_config.json", "config.json")
SMALL_FILES = (
    *_CONFIGS,
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "additional_chat_templates/tool_use.jinja",
)
SAFETENSORS = "safetensors"
"""This variant picks a model's safetensors, even if it has ONNX files too."""
ADAPTER_FILES = ("adapter_config.json", "adapter_model.safetensors")
_WEIGHTS, _INDEX = "model.safetensors", "model.safetensors.index.json"


def with_scheme(name: str) -> str:
    """Put hf:// before owner/repo, unless that could be a local path."""
    owner, _, rest = name.partition("/")
    is_file = "/" not in rest and rest.lower().endswith(".onnx")
    is_remote = _NAME.fullmatch(name) and not is_file and not os.path.exists(owner)
    return "hf://" + name if is_remote else name


def _cached(address: str) -> Path | None:
    from huggingface_hub import snapshot_download

    uri = parse_address(address)
    try:
        # Without the filter, the client refuses a snapshot that lacks some of the files.
        snapshot = snapshot_download(
            uri.id, local_files_only=True, ignore_patterns="*", **version_of(uri)
        )
    except OSError:
        return None
    folder = Path(snapshot, uri.path_in_repo)
    return folder if any((folder / name).exists() for name in _CONFIGS) else None


def _model_files(folder: Path, names: list[str], variant: str) -> list[str]:
    if variant or "genai_config.json" not in names:
        return _core.choose_model_files(names, variant)
    model = json.loads(_core.GenerationConfig(folder, []).json)["model"]
    parts = ("decoder", "encoder", "embedding")
    return [(model.get(part) or {}).get("filename", "") for part in parts]


def _wants_safetensors(names: list[str], variant: str) -> bool:
    has_onnx = any(re.fullmatch(r"(onnx/)?[^/]+\.onnx|genai_config.json", name) for name in names)
    has_safetensors = "config.json" in names and (_WEIGHTS in names or _INDEX in names)
    return variant == SAFETENSORS or (has_safetensors and not variant and not has_onnx)


def _fetch_safetensors(base: str, names: list[str], folder: Path) -> None:
    """Download the weights, unless the config asks for something that Onward lacks."""
    if _WEIGHTS not in names and _INDEX not in names:
        raise NoSuchFile(
            f"it has no {_WEIGHTS}, and only safetensors can be converted or quantized as they "
            "load; name the original model"
        )
    _core.check_family(folder / "config.json")
    download(base + (_WEIGHTS if _WEIGHTS in names else _INDEX))
    for name in _core.weight_file_names(folder):
        download(base + name)


def fetch(address: str, variant: str, *, needs_onnx: bool = False) -> Path:
    """Return the model's folder in the Hub's cache. Offline, an earlier download is used.

    With `needs_onnx`, no safetensors are downloaded, even if the model has nothing else.
    """
    from huggingface_hub import list_repo_files

    uri = parse_address(address)
    try:
        with reaching(address):
            listing = list_repo_files(uri.id, **version_of(uri))
    except Fail:
        if (cached := _cached(address)) is None:
            raise
        return cached

    prefix = uri.path_in_repo and uri.path_in_repo + "/"
    base = address.rstrip("/") + "/"
    names = [name.removeprefix(prefix) for name in listing if name.startswith(prefix)]
    if set(_CONFIGS).isdisjoint(names):
        folders = [posixpath.dirname(x) for x in listing if x.endswith("/genai_config.json")]
        raise NoSuchFile(
            f"'{address}' has no config; add the name of a model's folder"
            + (f": {', '.join(folders)}" if folders else "")
        )
    paths = [download(base + name) for name in SMALL_FILES if name in names]
    local = paths[0].parent
    try:
        if _wants_safetensors(names, variant):
            if not needs_onnx:
                _fetch_safetensors(base, names, local)
            return local
        files = _model_files(local, names, variant)
    except Error as error:
        raise type(error)(f"cannot load '{address}': {error}") from None
    for name in filter(None, files):
        resolve_model(base + name)
    return local


def fetch_original(address: str) -> Path:
    """Fetch a model's safetensors, or else its export if Onward cannot read those."""
    try:
        return fetch(address, SAFETENSORS)
    except (NoSuchFile, Unsupported):
        return fetch(address, "")


def has_original(folder: Path) -> bool:
    """Return whether a folder has safetensors that Onward can read."""
    if not any((folder / name).is_file() for name in (_WEIGHTS, _INDEX)):
        return False
    try:
        _core.check_family(folder / "config.json")
    except (NoSuchFile, Unsupported):
        return False
    return True


def find_adapter(name: str | os.PathLike[str]) -> str:
    """Return the folder of an adapter, which is downloaded if it is on the Hub."""
    address = with_scheme(name) if isinstance(name, str) else os.fspath(name)
    if not address.startswith("hf://"):
        return address
    paths = [download(f"{address.rstrip('/')}/{file}") for file in ADAPTER_FILES]
    return os.fspath(paths[0].parent)
