"""onnxruntime-genai's Adapters, for LoRA adapters in PEFT's format."""

import uuid

from onward.errors import InvalidArgument
from onward.genai._config import PathLike
from onward.genai._model import Model


class Adapters:
    """The adapters from which a model's generators choose, with `set_active_adapter`."""

    def __init__(self, model: Model, /) -> None:
        self._model = model
        self._keys: dict[str, str] = {}
        """Maps each name to the engine's, since several of these may share a model."""

    def load(self, path: PathLike, name: str, /) -> None:
        """Add an adapter from its folder. That reads the model and its other adapters again."""
        if name in self._keys:
            raise InvalidArgument(f"there is an adapter '{name}' already; unload it first")
        key = uuid.uuid4().hex
        self._model._open(self._model._source._with_adapters({key: path}))
        self._keys[name] = key

    def unload(self, name: str, /) -> None:
        """Remove an adapter. Generators that use it go on as they were."""
        self._model._open(self._model._source._with_adapters({self._key(name): None}))
        del self._keys[name]

    def _key(self, name: str) -> str:
        if name not in self._keys:
            raise InvalidArgument(f"expected one of the adapters {[*self._keys]}, got {name!r}")
        return self._keys[name]
