"""Transformers as people have them: in float16, rewritten by onnxruntime, and encoder-decoders."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from onward._hub import download
from tokenizers import Tokenizer

import onnx
from models import suite
from models.derived import derive

REPOSITORY = "hf://Xenova/all-MiniLM-L6-v2"
SENTENCES = (
    "A compiler turns source code into machine instructions, and a linker joins the results.",
    "The cat slept on the windowsill all afternoon.",
    "Thank you.",
)


def tokenized() -> dict[str, Any]:
    """Return a padded batch, in the vocabulary that MiniLM and BERT share."""
    tokenizer = Tokenizer.from_file(str(download(f"{REPOSITORY}/tokenizer.json"))).compile()
    ids = np.array([tokenizer.encode(sentence).ids[:32] for sentence in SENTENCES], np.int64)
    mask = (ids != 0).astype(np.int64)
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def derived(name: str, make: Callable[[], onnx.ModelProto]) -> Path:
    return derive(name, lambda path: onnx.save(make(), path))


def in_float16(name: str = "minilm") -> onnx.ModelProto:
    from onnxruntime.transformers import float16

    return float16.convert_float_to_float16(onnx.load(suite.model_path(name)), keep_io_types=True)


def rewritten_by_onnxruntime(name: str, hidden_size: int) -> onnx.ModelProto:
    from onnxruntime.transformers import optimizer

    path = str(suite.model_path(name))
    return optimizer.optimize_model(path, "bert", 12, hidden_size, opt_level=0).model


def cases() -> dict[str, tuple[Path, dict[str, Any]]]:
    text = tokenized()
    result = {
        "minilm fp32": (suite.model_path("minilm"), text),
        "minilm fp16": (derived("minilm-fp16", in_float16), text),
    }
    for name, hidden_size in (("minilm", 384), ("bert", 768)):
        path = derived(f"{name}-contrib", partial(rewritten_by_onnxruntime, name, hidden_size))
        result[f"{name} contrib"] = (path, text)
    for name in suite.ENCODER_DECODERS:
        result[name] = (suite.model_path(name), suite.example_inputs(name))
    return result
