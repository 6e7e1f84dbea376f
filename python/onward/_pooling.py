"""How a model's repository says to make one vector from its tokens' states."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onward._text_files import read_json, read_object
from onward.errors import NotImplemented as Unsupported

Array = NDArray[Any]


def _weighted_mean(states: Array, weights: Array, power: float = 1) -> Array:
    weights = weights.astype(np.float32)
    return np.asarray((weights[:, None] @ states)[:, 0] / weights.sum(1, keepdims=True) ** power)


MODES: dict[str, Callable[[Array, Array], Array]] = {
    "cls": lambda states, mask: states[:, 0],
    "max": lambda states, mask: np.where(mask[..., None], states, -np.inf).max(1),
    "mean": _weighted_mean,
    "mean_sqrt_len_tokens": lambda states, mask: _weighted_mean(states, mask, 0.5),
    "weightedmean": lambda states, mask: _weighted_mean(states, mask * mask.cumsum(1)),
    "lasttoken": lambda states, mask: states[np.arange(len(mask)), mask.sum(1) - 1],
}
"""These have the names and the order that sentence-transformers gives them."""
CHOICES = {"mean": "mean", "first": "cls", "last": "lasttoken", "max": "max"}
"""This maps the words of `--pooling` to those names."""
_FLAGS = {"cls": "cls_token", "max": "max_tokens", "mean": "mean_tokens"}
_FLAGS["weightedmean"] = "weightedmean_tokens"


@dataclass(frozen=True)
class Pooling:
    modes: tuple[str, ...] = ("mean",)
    normalizes: bool = True

    @classmethod
    def of(cls, folder: Path, *, has_own_pooling: bool) -> "Pooling | None":
        """Read sentence-transformers' files. Return None if the folder has none."""
        if not (folder / "modules.json").exists():
            return None
        modules = {
            str(module["type"]).rpartition(".")[2]: module.get("path", "")
            for module in read_json(folder / "modules.json", list)
            if isinstance(module, dict) and "type" in module
        }
        if has_own_pooling:
            return cls((), "Normalize" in modules)
        if others := modules.keys() - {"Transformer", "Pooling", "Normalize"}:
            raise Unsupported(
                f"'{folder}' needs the module {min(others)} after its pooling; export it with the "
                "output 'sentence_embedding'"
            )
        path = folder / modules.get("Pooling", "1_Pooling") / "config.json"
        config = read_object(path)
        named = config.get("pooling_mode") or [
            mode for mode in MODES if config.get(f"pooling_mode_{_FLAGS.get(mode, mode)}")
        ]
        modes = (named,) if isinstance(named, str) else tuple(named)
        if not modes or not all(mode in MODES for mode in modes):
            raise Unsupported(
                f"expected '{path}' to name one of {', '.join(MODES)}; or give --pooling"
            )
        return cls(modes, "Normalize" in modules)

    def __str__(self) -> str:
        words = {mode: word for word, mode in CHOICES.items()}
        return " and ".join(words.get(mode, mode) for mode in self.modes)

    def __call__(self, output: Array, mask: Array) -> Array:
        """Take the states of a batch that is padded on the right, or its vectors."""
        vectors = output.astype(np.float32, copy=False)
        if vectors.ndim == 3:
            vectors = np.concatenate([MODES[mode](vectors, mask) for mode in self.modes], 1)
        if self.normalizes:
            vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return vectors
