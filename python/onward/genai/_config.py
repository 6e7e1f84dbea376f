"""A model's folder, and changes to what its config says."""

import copy
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from onward import _core
from onward._providers import full_name
from onward.errors import InvalidArgument
from onward.genai import _hub

PathLike = str | os.PathLike[str]


class Config:
    """Reads a folder with genai_config.json, or one with config.json and an export or safetensors.

    Args:
        path: The folder, a decoder's file within it, or else a name on the Hugging Face
            Hub: owner/repo[@revision][/folder].
        variant: The suffix of the export's files, such as "q4" for onnx/model_q4.onnx.
        quantize: "int8" or "int4", to round a model's safetensors as they load.
    """

    def __init__(
        self, path: PathLike, *, variant: str | None = None, quantize: str | None = None
    ) -> None:
        if not hasattr(_core, "Generator"):
            raise NotImplementedError(
                "this Onward was built without generation; set ONWARD_GENERATION to ON"
            )
        if not isinstance(path, str | os.PathLike) or not isinstance(variant, str | None):
            raise InvalidArgument(
                f"expected a path and a variant's name, got {path!r}, {variant!r}"
            )
        if quantize not in (None, "int8", "int4"):
            raise InvalidArgument(f"expected 'quantize' to be int8 or int4, got {quantize!r}")
        self._path = _hub.with_scheme(path) if isinstance(path, str) else os.fspath(path)
        if self._path.startswith("hf://"):
            wanted = _hub.SAFETENSORS if quantize and not variant else variant
            self._path = os.fspath(_hub.fetch(self._path, wanted or ""))
        self._overlays = [json.dumps({"variant": variant, "quantize": quantize})]
        self._parsed = _core.GenerationConfig(self._path, self._overlays)
        self._providers = self._stored_providers()
        self._contents: dict[str, bytes] = {}

    @classmethod
    def _original(
        cls, path: PathLike, *, variant: str | None = None, quantize: str | None = None
    ) -> "Config":
        """Read a model's safetensors if there is a choice, since they keep its modules' names."""
        if variant is None and quantize is None and isinstance(path, str | os.PathLike):
            if isinstance(path, str) and (address := _hub.with_scheme(path)).startswith("hf://"):
                path = _hub.fetch_original(address)
            variant = _hub.SAFETENSORS if _hub.has_original(Path(path)) else None
        return cls(path, variant=variant, quantize=quantize)

    def _with_adapters(self, adapters: Mapping[str, PathLike | None]) -> "Config":
        """Return a copy that has these adapters too, and lacks those that are None."""
        folders = {name: path and _hub.find_adapter(path) for name, path in adapters.items()}
        other = copy.copy(self)
        other._overlays, other._contents = [*self._overlays], dict(self._contents)
        other.overlay(json.dumps({"adapters": folders}))
        return other

    def _stored_providers(self) -> dict[str, dict[str, Any]]:
        decoder = (json.loads(self._parsed.json).get("model") or {}).get("decoder") or {}
        entries = (decoder.get("session_options") or {}).get("provider_options") or []
        try:
            return {full_name(k): dict(v) for entry in entries for k, v in entry.items()}
        except (AttributeError, TypeError, ValueError):
            raise InvalidArgument(
                "expected 'provider_options' to be a list such as [{\"cuda\": {}}], "
                f"got {entries!r}"
            ) from None

    def overlay(self, text: str, /) -> None:
        """Takes JSON in the form of genai_config.json, and changes what it names."""
        before = self._stored_providers()
        self._parsed = _core.GenerationConfig(self._path, [*self._overlays, text])
        self._overlays.append(text)
        if (after := self._stored_providers()) != before:
            self._providers = after

    def clear_providers(self) -> None:
        """Remove all providers, so that the CPU runs the model."""
        self._providers = {}

    def append_provider(self, provider: str, /) -> None:
        """Add a provider, by its full name or a short one such as "cuda"."""
        self._providers.setdefault(full_name(provider), {})

    def set_provider_option(self, provider: str, key: str, value: str, /) -> None:
        """Set an option of a provider, and append that provider if it is not listed yet."""
        self._providers.setdefault(full_name(provider), {})[key] = value

    def add_model_data(self, filename: str, contents: bytes, /) -> None:
        """Load these bytes in place of the file of that name in the config."""
        self._contents[filename] = bytes(contents)

    def remove_model_data(self, filename: str, /) -> None:
        """Undoes `add_model_data`."""
        self._contents.pop(filename, None)
