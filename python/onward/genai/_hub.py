"""Fetching what a model needs from the Hugging Face Hub, and no more."""

import json
import os
import posixpath
import re
from pathlib import Path

from onward import _core
from onward._hub import download, parse_address, reaching, resolve_model, version_of
from onward.errors import Fail, NoSuchFile

_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*([@/].*)?")

_CONFIGS = ("genai_config.json", "config.json")
SMALL_FILES = (
    *_CONFIGS,
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
)


def with_scheme(name: str) -> str:
    """Put hf:// before owner/repo, unless that could be a local path."""
    is_remote = _NAME.fullmatch(name) and not os.path.exists(name.partition("/")[0])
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
    return [(model.get(part) or {}).get("filename", "") for part in ("decoder", "encoder")]


def fetch(address: str, variant: str) -> Path:
    """Return the model's folder in the Hub's cache. Offline, an earlier download is used."""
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
        files = _model_files(local, names, variant)
    except NoSuchFile as error:
        raise NoSuchFile(f"cannot load '{address}': {error}") from None
    for name in filter(None, files):
        resolve_model(base + name)
    return local
