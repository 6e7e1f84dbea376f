"""What a trained model carries in its metadata: its labels' names, and how its inputs are made."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from onward import _core, _extras
from onward._arrays import numpy_dtype
from onward._data.examples import Arrays
from onward._data.images import IMAGENET, ImagePreparation
from onward._data.texts import TEXT_INPUTS, TextPreparation
from onward._model_folder import ModelFolder
from onward.errors import InvalidArgument
from onward.genai._vocabulary import Vocabulary

_PREPARATION_KEY, _LABELS_KEY = "onward.preparation", "onward.labels"
_VERSION = 1


@dataclass(frozen=True)
class FeaturePreparation:
    kind: ClassVar = "features"

    columns: Sequence[str]

    def __call__(self, rows: Sequence[Sequence[float]]) -> NDArray[Any]:
        return np.array(rows, np.float64)

    def __str__(self) -> str:
        return f"the numbers of {len(self.columns)} columns, as they are"


Preparation = TextPreparation | ImagePreparation | FeaturePreparation
_KINDS = {each.kind: each for each in (TextPreparation, ImagePreparation, FeaturePreparation)}


def to_metadata(preparation: Preparation, labels: Sequence[str]) -> dict[str, str]:
    fields = {"version": _VERSION, "kind": preparation.kind, **asdict(preparation)}
    names = {_LABELS_KEY: json.dumps({"version": _VERSION, "names": labels})} if labels else {}
    return {_PREPARATION_KEY: json.dumps(fields), **names}


def _stored(metadata: Mapping[str, str], key: str) -> dict[str, Any]:
    try:
        fields = dict(json.loads(metadata.get(key, "{}")))
        if not fields or fields.pop("version") == _VERSION:
            return fields
        problem = "is from a newer Onward; use that"
    except (ValueError, TypeError, KeyError, RecursionError):
        problem = "is damaged; train the model again"
    raise InvalidArgument(f"the model's metadata '{key}' {problem}")


@dataclass(frozen=True)
class Interface:
    """What a model takes and gives, by its own file and by those around it."""

    inputs: "list[_core.Port]"
    """These are the inputs that must be fed."""
    outputs: "list[_core.Port]"
    metadata: Mapping[str, str]
    home: ModelFolder

    @classmethod
    def of(cls, home: ModelFolder) -> "Interface":
        summary = _core.summarize(home.model_file(""))
        inputs = [port for port in summary["inputs"] if not port["has_default"]]
        return cls(inputs, summary["outputs"], summary["metadata"], home)

    @property
    def kind(self) -> str:
        """This is the kind of its preparation, or empty if it can only be given arrays."""
        names = {port["name"] for port in self.inputs}
        if "input_ids" in names and names <= TEXT_INPUTS:
            return TextPreparation.kind
        rank = len(self.inputs[0]["shape"] or []) if len(names) == 1 else 0
        return {2: FeaturePreparation.kind, 4: ImagePreparation.kind}.get(rank, "")

    def own_labels(self) -> list[str]:
        """Return the names that `onward train` gave its classes."""
        return list(map(str, _stored(self.metadata, _LABELS_KEY).get("names") or []))

    def labels(self) -> list[str]:
        """Return those names, or else the ones in its folder's config."""
        numbered = self.home.config.get("id2label") or {}
        return self.own_labels() or [str(numbered.get(str(i), i)) for i in range(len(numbered))]

    def preparation(self) -> Preparation | None:
        """Return the one that it carries, or else its folder's for texts or images."""
        if fields := _stored(self.metadata, _PREPARATION_KEY):
            try:
                return _KINDS[fields.pop("kind")](**fields)
            except (KeyError, TypeError):
                raise InvalidArgument(
                    f"the model's metadata '{_PREPARATION_KEY}' is damaged; train the model again"
                ) from None
        if self.kind == ImagePreparation.kind:
            return ImagePreparation.of(self.inputs[0], self.home.image_config(), self.home.config)
        if self.kind != TextPreparation.kind:
            return None
        _extras.require("train", "tokenizers")
        folder = self.home.folder
        own = TextPreparation.of(Vocabulary(folder), folder, self.home.pooling_folder())
        (shape,) = (port["shape"] for port in self.inputs if port["name"] == "input_ids")
        length = shape[-1] if shape else None
        return (
            replace(own, max_length=length, fills_length=True) if isinstance(length, int) else own
        )

    def guesses_preparation(self, preparation: Preparation) -> bool:
        is_usual = isinstance(preparation, ImagePreparation) and preparation.origin == IMAGENET
        return is_usual and _PREPARATION_KEY not in self.metadata

    def feed(self, prepared: Arrays | NDArray[Any]) -> Arrays:
        """Give a preparation's result the names and the types of the inputs."""
        return {
            port["name"]: (
                prepared[port["name"]] if isinstance(prepared, dict) else prepared
            ).astype(numpy_dtype(port["dtype"]), copy=False)
            for port in self.inputs
        }
