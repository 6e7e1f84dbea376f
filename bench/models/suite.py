"""The benchmark's models and inputs. Run as a script, it succeeds if all have been exported."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

WEIGHTS = os.environ.get("ONWARD_WEIGHTS", "pretrained")
"""With "random", the models are made with no network. With "tiny" they are also narrow and see
small images, so that an emulated GPU can run them."""
IS_TINY = WEIGHTS == "tiny"
IMAGE_SIDE = 32 if IS_TINY else 224

MINILM = "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx"
IMAGE_MODELS = ("resnet18", "resnet50", "mobilenetv2", "vit")
EXPORTED = (*IMAGE_MODELS, "bert")
"""The TorchScript exporter writes these as NAME.onnx, and torch.export as NAME-dynamo.onnx."""

ENCODER_DECODERS = ("whisper-tiny", "t5-small")
"""These are exported along with their inputs, which go to NAME.npz."""
EXTENDED = (
    "efficientnet-b0",
    "densenet121",
    "convnext-tiny",
    "swin-tiny",
    "wav2vec2",
    "distilgpt2",
)
"""These also come with inputs. The full tests run and train them."""


def model_path(name: str) -> Path:
    if name == "minilm" and WEIGHTS == "pretrained":
        from onward._hub import resolve_model

        return resolve_model(MINILM)
    return Path(os.environ.get("ONWARD_MODELS", "~/.cache/onward/models")).expanduser() / (
        name + ".onnx"
    )


def example_inputs(name: str) -> dict[str, NDArray[Any]]:
    return dict(np.load(model_path(name).with_suffix(".npz")))


@dataclass(frozen=True)
class Case:
    model: str
    batch: int = 1
    length: int | None = None
    """A text model reads this many tokens. It is None for an image model."""

    def __str__(self) -> str:
        return self.model if self.length is None else f"{self.model} {self.batch}x{self.length}"

    def inputs(self, rng: np.random.Generator, *, padded: bool = False) -> dict[str, NDArray[Any]]:
        if self.length is None:
            images = (self.batch, 3, IMAGE_SIDE, IMAGE_SIDE)
            return {"pixel_values": rng.standard_normal(images, np.float32)}
        shape = (self.batch, self.length)
        lengths = rng.integers(1 if padded else self.length, self.length + 1, (self.batch, 1))
        mask = (np.arange(self.length) < lengths).astype(np.int64)
        return {
            "input_ids": rng.integers(1000, 30000, shape) * mask,
            "attention_mask": mask,
            "token_type_ids": np.zeros(shape, np.int64),
        }


CASES = (
    *(Case(name) for name in IMAGE_MODELS),
    Case("minilm", 1, 16),
    Case("minilm", 1, 128),
    Case("minilm", 16, 128),
    Case("bert", 1, 128),
    Case("bert", 1, 512),
)

if __name__ == "__main__":
    files = [model_path(name + suffix) for name in EXPORTED for suffix in ("", "-dynamo")]
    files += [model_path(name) for name in (*ENCODER_DECODERS, *EXTENDED)]
    sys.exit(0 if all(file.exists() for file in files) else 1)
