"""Quantized models that others published or that onnxruntime's tools write, with real inputs."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

from models.derived import derive

Inputs = dict[str, NDArray[Any]]

MINILM = "Xenova/all-MiniLM-L6-v2"
SENTENCES = (
    "The cat slept on the windowsill all afternoon.",
    "Profile the code first, then optimise the loops where the time goes.",
    "Simmer the sauce for twenty minutes before adding the basil.",
    "A compiler turns source code into machine instructions.",
    "Interval training helps sprinters to run faster.",
    "The ferry was late, so we ate our sandwiches on the quay and watched the gulls.",
    "Eight bits are enough for most weights, provided that each tensor has a scale of its own.",
    "She planted tulips in October and had forgotten their colours by April.",
    "Nobody in the orchestra could say who had moved the conductor's chair.",
    "Glaciers carve valleys with flat floors and steep sides.",
)


@cache
def _tokenizer() -> Any:
    return Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json")).compile()


def tokenized(texts: list[str], limit: int = 128) -> Inputs:
    """Tokenize each text as a row, cut to `limit` tokens and padded to the longest."""
    rows = [list(_tokenizer().encode(text, padding=None).ids)[:limit] for text in texts]
    ids = np.array([np.pad(row, (0, max(map(len, rows)) - len(row))) for row in rows], np.int64)
    mask = (ids != 0).astype(np.int64)
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def minilm_in_uint8() -> Path:
    """Quantize MiniLM to unsigned weights, whose zero points differ from column to column."""
    from onnxruntime.quantization import QuantType, quantize_dynamic

    source = hf_hub_download(MINILM, "onnx/model.onnx")
    settings = {"weight_type": QuantType.QUInt8, "per_channel": True}
    return derive("minilm-uint8", lambda path: quantize_dynamic(source, path, **settings))


def cases() -> dict[str, tuple[Path, Inputs]]:
    published = Path(hf_hub_download(MINILM, "onnx/model_quantized.onnx"))
    paragraph = tokenized([" ".join(SENTENCES)])
    return {
        "minilm-int8 1x128": (published, paragraph),
        "minilm-int8 sentence": (published, tokenized([SENTENCES[1]])),
        "minilm-int8 batch": (published, tokenized(list(SENTENCES))),
        "minilm-uint8 1x128": (minilm_in_uint8(), paragraph),
    }
