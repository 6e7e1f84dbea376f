"""Running a classifier on sentences, pictures or rows of numbers."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onward._config import ProviderSpec
from onward._options import SessionOptions
from onward._session import InferenceSession
from onward.errors import InvalidArgument

_BATCH = 32


@dataclass(frozen=True)
class Prediction:
    label: str | None
    """This is the likeliest class. It is None if the model does not classify."""
    probabilities: dict[str, float]
    """This has each class, the likeliest first."""
    output: NDArray[Any]
    """This is the model's own result for the example."""


def _probabilities(scores: NDArray[Any]) -> NDArray[Any]:
    """Apply a softmax, unless the model has."""
    scores = scores.astype(np.float64)
    if scores.min() >= 0 and abs(scores.sum() - 1) < 1e-5:
        return scores
    powers = np.exp(scores - scores.max())
    return np.asarray(powers / powers.sum())


class Predictor:
    """A model with the preparation of its inputs and the names of its classes.

    A model from `onward train` carries both. For any other, they come from its folder or its
    repository, and an image model without either gets ImageNet's preparation.

    Args:
        model: An ONNX file, a folder, or a name on the Hugging Face Hub.
        options: Threads, precision, and your own operators.
        providers: The providers to run on, in the form that a session takes.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        options: SessionOptions | None = None,
        providers: Sequence[ProviderSpec] | None = None,
    ) -> None:
        from onward._data.packages import require_for_examples
        from onward._data.preparation import Interface
        from onward._model_folder import ModelFolder

        require_for_examples(os.fspath(model))
        home = ModelFolder.find(os.fspath(model), needs_onnx=True)
        self._interface = Interface.of(home)
        preparation = self._interface.preparation()
        if preparation is None:
            raise InvalidArgument(
                f"'{model}' takes neither a text nor a picture, and does not say how its inputs "
                "are made; give it arrays"
            )
        self._preparation = preparation
        self._session = InferenceSession(home.model_file(""), options, providers)
        outputs = [port["name"] for port in self._interface.outputs]
        self._output = "logits" if "logits" in outputs else outputs[0]
        self.labels: list[str] = self._interface.labels()
        """These are the names of its classes, if it has any."""

    def _check(self, example: Any) -> Any:
        kind = self._preparation.kind
        if kind == "features":
            wanted = getattr(self._preparation, "columns", ())
            if np.ndim(example) != 1 or len(example) != len(wanted):
                raise InvalidArgument(f"expected {len(wanted)} numbers, for {list(wanted)}")
        elif kind == "image":
            if not isinstance(example, str | bytes | os.PathLike):
                raise InvalidArgument(f"expected a picture's path or contents, got {example!r:.40}")
        else:
            from onward.genai._vocabulary import Vocabulary

            is_pair = isinstance(example, tuple | list) and len(example) == 2
            if getattr(self._preparation, "takes_pairs", False) and not is_pair:
                raise InvalidArgument(f"expected a pair of texts, got {example!r:.40}")
            for text in example if is_pair else [example]:
                Vocabulary.check_text(text)
            return tuple(example) if is_pair else example
        return example

    def _run(self, examples: list[Any], rows: int) -> list[NDArray[Any]]:
        """A model with a fixed batch size gets the last example several times."""
        feed = self._interface.feed(
            self._preparation(examples + examples[-1:] * (rows - len(examples)))
        )
        return list(self._session.run([self._output], feed)[0][: len(examples)])

    def _interpret(self, output: NDArray[Any]) -> Prediction:
        names = self.labels
        if (
            output.size < 2
            or output.size != output.shape[0]
            or (names and len(names) != output.size)
        ):
            return Prediction(None, {}, output)
        if not names and (self._preparation.kind != "image" or "embed" in self._output):
            return Prediction(None, {}, output)
        shares = _probabilities(output.reshape(-1))
        ranked: dict[str, float] = {}
        for i in np.argsort(-shares, kind="stable"):
            ranked.setdefault(names[i] if names else f"class {i}", float(shares[i]))
        return Prediction(next(iter(ranked)), ranked, output)

    def predict(self, examples: Sequence[Any]) -> list[Prediction]:
        """Take a list of texts, pairs of texts, pictures' paths or contents, or rows of numbers."""
        if isinstance(examples, str | bytes | os.PathLike):
            raise InvalidArgument("expected a list of examples, got one")
        given = list(map(self._check, examples))
        inputs = self._interface.inputs
        fixed = next(
            (x for port in inputs for x in (port["shape"] or [])[:1] if isinstance(x, int)), 0
        )
        # Padding would change the result of a model without a mask, and the shape of some others'.
        can_pad = self.labels and any(port["name"] == "attention_mask" for port in inputs)
        size = fixed or (_BATCH if can_pad or self._preparation.kind != "text" else 1)
        return [
            self._interpret(output)
            for first in range(0, len(given), size)
            for output in self._run(given[first : first + size], fixed)
        ]
