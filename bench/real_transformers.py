"""Transformers as people have them: in float16, rewritten by onnxruntime, and encoder-decoders."""

from pathlib import Path
from typing import Any

import numpy as np
import suite
from onward._hub import download
from tokenizers import Tokenizer

REPOSITORY = "hf://Xenova/all-MiniLM-L6-v2"
SENTENCES = (
    "A compiler turns source code into machine instructions, and a linker joins the results.",
    "The cat slept on the windowsill all afternoon.",
    "Thank you.",
)


def tokenized() -> dict[str, Any]:
    """A padded batch, in the vocabulary that MiniLM and BERT share."""
    tokenizer = Tokenizer.from_file(str(download(f"{REPOSITORY}/tokenizer.json"))).compile()
    ids = np.array([tokenizer.encode(sentence).ids[:32] for sentence in SENTENCES], np.int64)
    mask = (ids != 0).astype(np.int64)
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def rewritten_by_onnxruntime(source: Path, name: str, hidden_size: int) -> Path:
    path = suite.model_path(name)
    if not path.exists():
        from onnxruntime.transformers import optimizer

        model = optimizer.optimize_model(str(source), "bert", 12, hidden_size, opt_level=0)
        draft = path.with_suffix(".draft")
        draft.write_bytes(model.model.SerializeToString())
        draft.replace(path)
    return path


def cases() -> dict[str, tuple[Path, dict[str, Any]]]:
    text = tokenized()
    result = {"minilm fp16": (download(f"{REPOSITORY}/onnx/model_fp16.onnx"), text)}
    for name, hidden_size in (("minilm", 384), ("bert", 768)):
        path = rewritten_by_onnxruntime(suite.model_path(name), f"{name}-contrib", hidden_size)
        result[f"{name} contrib"] = (path, text)
    for name in suite.ENCODER_DECODERS:
        path = suite.model_path(name)
        result[name] = (path, dict(np.load(path.with_suffix(".npz"))))
    return result
