"""Real texts and photographs, to quantize models with and to check them on.

The texts are Python's own documentation. The pictures are those in Debian's opencv-doc.
"""

import hashlib
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any, TypeVar

import numpy as np
import PIL.Image
from numpy.typing import NDArray
from onward._data.images import ImagePreparation

from models.real_quantized import tokenized

Inputs = dict[str, NDArray[Any]]
_T = TypeVar("_T")

CHECKED = 128
"""This many examples judge each result. No tool sees them."""
_PICTURES = Path("/usr/share/doc/opencv-doc")
_RESNET = ImagePreparation("timm", (235, 235), True, (224, 224), "bicubic")
_VIT = ImagePreparation("ViT", (224, 224), False, (224, 224), mean=[0.5], std=[0.5])


def _shuffled(items: list[_T]) -> list[_T]:
    return [items[i] for i in np.random.default_rng(0).permutation(len(items))]


@cache
def paragraphs() -> list[str]:
    """Return each paragraph once, in the order of the text. Many topics repeat others."""
    return list(dict.fromkeys(x for text in topics.values() for x in text.split("\n\n")))


@cache
def _sentences() -> list[str]:
    lines = (" ".join(x.split()) for x in paragraphs())
    found = dict.fromkeys(x for line in lines for x in re.split(r"(?<=[.?!]) +(?=[A-Z])", line))
    return _shuffled([x for x in found if 30 <= len(x) <= 400])


@cache
def _photographs() -> list[Path]:
    """Return the JPEG files that are in colour and are no thumbnails, each once."""
    found = {}
    for path in sorted(_PICTURES.rglob("*.jpg")):
        with PIL.Image.open(path) as image:
            if image.mode == "RGB" and min(image.size) >= 160:
                found[hashlib.sha256(path.read_bytes()).digest()] = path
    return _shuffled(list(found.values()))


def examples(model: str, first: int, count: int) -> Iterator[Inputs]:
    """Yield the inputs for one run each. The first `CHECKED` are those that no tool sees."""
    if model in ("minilm", "bert"):
        yield from (tokenized([x]) for x in _sentences()[first : first + count])
    else:
        prepare = _VIT if model == "vit" else _RESNET
        yield from ({"pixel_values": prepare([x])} for x in _photographs()[first : first + count])


def prose() -> tuple[str, str]:
    """Return a text to quantize a language model with, and the rest of it to check that on."""
    cut = len(paragraphs()) * 3 // 4
    return "\n\n".join(paragraphs()[:cut]), "\n\n".join(paragraphs()[cut:])
