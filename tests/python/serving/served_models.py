"""Small models of each kind that the server takes."""

import dataclasses
import json

import numpy as np

import onnx
from models import llama
from support import small_language_models as small
from support.helpers import floats, parse


def endless(folder, rng):
    """Write a model that takes minutes to fill its context."""
    llama.write_onnx(dataclasses.replace(small.LLAMA, context=200_000), "fp32", folder, rng)
    return small.add_tokenizer(folder)


def scripted(folder, pieces, template=small.TEMPLATE):
    """Write a model that says these tokens after any prompt. Each maps to whether it is special."""
    size = small.VOCABULARY + len(pieces)
    chain = [*range(small.VOCABULARY, size), small.EOS]
    table = np.zeros((size, size))
    table[:, chain[0]] = 20
    table[chain[:-1], chain[1:]] = 40
    return small.add_tokenizer(small.bigram(folder, table, n_positions=4000), pieces, template)


_ENCODER = """(int64[b, s] input_ids, int64[b, s] attention_mask, int64[b, s] token_type_ids)
    => (float[b, s, 8] states) {
    words = Gather(table, input_ids) kinds = Gather(types, token_type_ids) x = Add(words, kinds)
    flags = Cast<to = 1>(attention_mask) mask = Unsqueeze(flags, two) kept = Mul(x, mask)
    total = ReduceSum(kept, one) context = Sin(total) states = Add(x, context)"""


def encoder(folder, rng, *, ranks=False, modules=("Pooling", "Normalize"), **pooling):
    """Write an encoder in which each token's state depends on all the others."""
    numbers = {"table": floats(rng, small.VOCABULARY, 8), "types": floats(rng, 2, 8)}
    graph = _ENCODER
    if ranks:
        graph = graph.replace("float[b, s, 8] states", "float[b, 1] logits")
        graph += " logits = ReduceSum<keepdims = 0>(context, two)"
    (folder / "1_Pooling").mkdir(parents=True)
    onnx.save(parse(graph + "}", **numbers, one=[1], two=[2]), folder / "model.onnx")
    small.add_tokenizer(folder)
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    tokenizer["post_processor"] = {"type": "BertProcessing", "cls": ["<s>", 1], "sep": ["</s>", 2]}
    files = {
        "tokenizer.json": tokenizer,
        "config.json": {"architectures": ["SmallModel"], "max_position_embeddings": 64},
        "1_Pooling/config.json": pooling,
    }
    if pooling:
        files["modules.json"] = [
            {"type": f"sentence_transformers.models.{name}", "path": f"{i}_{name}"}
            for i, name in enumerate(("Transformer", *modules))
        ]
    for name, contents in files.items():
        (folder / name).write_text(json.dumps(contents))
    return folder
