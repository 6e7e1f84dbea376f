"""Fetching what a model needs from the Hugging Face Hub, and no more."""

import json
import posixpath
import re
from pathlib import Path

from onward import _core
from onward._hub import download, reaching, resolve_model
from onward.errors import Fail, InvalidArgument, NoSuchFile

ADDRESS = re.compile(
    r"(?:hf://)?(?P<repo>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>[^/]+))?(?:/(?P<folder>.*))?"
)

_SMALL_FILES = (
    "genai_config.json",
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
)


def _cached(repo: str, revision: str | None) -> Path | None:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(repo, revision=revision, local_files_only=True))
    except OSError:
        return None


def _model_files(folder: Path, names: list[str], variant: str) -> list[str]:
    if variant or "genai_config.json" not in names:
        return _core.choose_model_files(names, variant)
    model = json.loads(_core.GenerationConfig(folder, []).json)["model"]
    return [(model.get(part) or {}).get("filename", "") for part in ("decoder", "encoder")]


def fetch(address: str, variant: str) -> Path:
    """The folder in the Hub's cache. Without a connection, an earlier download serves."""
    from huggingface_hub import list_repo_files

    parts = ADDRESS.fullmatch(address)
    if parts is None:
        raise InvalidArgument(f"expected hf://owner/repo[@revision][/folder], got '{address}'")
    repo, revision, folder = parts["repo"], parts["revision"], (parts["folder"] or "").strip("/")
    try:
        with reaching(address):
            listing = list_repo_files(repo, revision=revision)
    except Fail:
        if (cached := _cached(repo, revision)) is None:
            raise
        return cached / folder

    prefix = folder and folder + "/"
    base = f"hf://{repo}{'@' + revision if revision else ''}/{prefix}"
    names = [name.removeprefix(prefix) for name in listing if name.startswith(prefix)]
    if not {"genai_config.json", "config.json"} & set(names):
        folders = [posixpath.dirname(x) for x in listing if x.endswith("/genai_config.json")]
        raise NoSuchFile(
            f"'{address}' has no config; add the name of a model's folder"
            + (f": {', '.join(folders)}" if folders else "")
        )
    paths = [download(base + name) for name in _SMALL_FILES if name in names]
    local = paths[0].parent
    try:
        files = _model_files(local, names, variant)
    except NoSuchFile as error:
        raise NoSuchFile(f"cannot load '{address}': {error}") from None
    for name in filter(None, files):
        resolve_model(base + name)
    return local
