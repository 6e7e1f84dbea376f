"""Finding a model's files from what the user typed, and telling what kind of model it is."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onward import _core
from onward._hub import download, parse_address, resolve_model
from onward._text_files import read_object
from onward.errors import Fail, NoSuchFile
from onward.genai import _hub

_GENERATES = re.compile("CausalLM|LMHeadModel|ConditionalGeneration|WithLMHead|MarianMT")
IMAGE_CONFIG = "preprocessor_config.json"
_POOLING_FILES = ("modules.json", "1_Pooling/config.json", "sentence_bert_config.json")


def _fetch_if_present(address: str) -> Path | None:
    try:
        return download(address)
    except (NoSuchFile, Fail):
        return None


def _fetch_present(base: str, names: tuple[str, ...]) -> list[Path]:
    """Download those of the files that the repository has, or offline those that are cached."""
    with ThreadPoolExecutor(len(names)) as pool:
        return list(filter(None, pool.map(_fetch_if_present, [f"{base}/{x}" for x in names])))


def _repository_of(address: str) -> str:
    return re.sub(r"(/onnx)?/[^/]+\.onnx$|/$", "", address)


def preview(given: str, names: tuple[str, ...]) -> dict[str, Path]:
    """Fetch some small files of a model on the Hub, by name. A local model gives none."""
    address = _hub.with_scheme(given)
    paths = _fetch_present(_repository_of(address), names) if address.startswith("hf://") else []
    return {path.name: path for path in paths}


@dataclass(frozen=True)
class ModelFolder:
    name: str
    """The model goes by this name."""
    given: str
    folder: Path
    """The model's configs are here, if it has any."""
    file: Path | None
    """This is the ONNX file, if the user named one."""
    repository: str | None

    @classmethod
    def find(
        cls,
        given: str,
        variant: str = "",
        *,
        prefers_original: bool = False,
        needs_onnx: bool = False,
    ) -> "ModelFolder":
        """Take a path or an address, and download it if need be.

        With `prefers_original`, that is its safetensors, if Onward can read those. With
        `needs_onnx`, it is never those.
        """
        address = _hub.with_scheme(given)
        repository = None
        if address.startswith("hf://"):
            repository = _repository_of(address)
            if address.endswith(".onnx"):
                _fetch_present(repository, _hub.SMALL_FILES)
                path = resolve_model(address)
            elif prefers_original and not variant:
                path = _hub.fetch_original(address)
            else:
                path = _hub.fetch(address, variant, needs_onnx=needs_onnx)
        elif not (path := Path(given).absolute()).exists():
            raise NoSuchFile(f"there is no file or folder '{given}'")
        file = None if path.is_dir() else path
        folder = path if file is None else path.parent
        if file and folder.name == "onnx" and not (folder / "config.json").exists():
            folder = folder.parent
        own = (
            repository.removeprefix("hf://") if repository else Path(os.path.normpath(folder)).name
        )
        is_named = file is not None and not (repository and file.stem.startswith("model"))
        if file and is_named and (file.stem != "model" or not (folder / "config.json").exists()):
            own = file.stem
        return cls(own, given, folder, file, repository)

    @property
    def config(self) -> dict[str, Any]:
        return read_object(self.folder / "config.json")

    @property
    def has_tokenizer(self) -> bool:
        return (self.folder / "tokenizer.json").exists()

    @property
    def architecture(self) -> str:
        return str(self.config.get("architectures") or "")

    def image_config(self) -> dict[str, Any]:
        """Return the settings of transformers' image processor, if the model has any."""
        if self.repository:
            _fetch_present(self.repository, (IMAGE_CONFIG,))
        return read_object(self.folder / IMAGE_CONFIG)

    def generates(self) -> bool:
        # A decoder that is used for embeddings says so with sentence-transformers' files.
        if (self.folder / "modules.json").exists() or (self.file and not self.has_tokenizer):
            return False
        if not self.architecture and not self.file and any(self.folder.glob("model.safetensors*")):
            return not any(self.folder.glob("**/*.onnx"))
        is_generator = (self.folder / "genai_config.json").exists() or bool(
            _GENERATES.search(self.architecture)
        )
        return is_generator and not (self.file and self.file.name.startswith("encoder"))

    def model_file(self, variant: str) -> Path:
        if self.file:
            return self.file
        found = [*self.folder.glob("*.onnx"), *self.folder.glob("onnx/*.onnx")]
        names = sorted(path.relative_to(self.folder).as_posix() for path in found)
        if not names:
            raise NoSuchFile(
                f"'{self.given}' has no ONNX file; make one with `onward convert` if it is a "
                "language model, or else with `optimum-cli export onnx`"
            )
        try:
            return self.folder / _core.choose_model_files(names, variant)[0]
        except NoSuchFile as error:
            raise NoSuchFile(f"cannot load '{self.given}': {error}") from None

    def pooling_folder(self) -> Path:
        """Return the folder with sentence-transformers' files, or else the model's own.

        Exports on the Hub often leave those files out, and name the repository that has them.
        """
        original = str(self.config.get("_name_or_path"))
        bases = [self.repository] if self.repository else []
        if bases and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", original):
            bases.append("hf://" + original)
        for base in bases:
            if paths := _fetch_present(base, _POOLING_FILES[:1]):
                _fetch_present(base, _POOLING_FILES[1:])
                return paths[0].parent
        return self.folder


def names_a_file(given: str) -> bool:
    """Tell a file, which need not exist, from a folder or a repository."""
    address = _hub.with_scheme(given)
    if address.startswith("hf://"):
        return bool(Path(parse_address(address).path_in_repo).suffix)
    return not os.path.isdir(given)


def find_file(given: str) -> Path:
    """Return a model's ONNX file. One that is named is downloaded without the files around it."""
    if not names_a_file(given):
        return ModelFolder.find(given, needs_onnx=True).model_file("")
    address = _hub.with_scheme(given)
    try:
        return resolve_model(address)
    except (NoSuchFile, Fail) as error:
        if address == given:
            raise
        raise type(error)(f"there is no file '{given}' here, and {error}") from error
