"""Tiny models with random weights, saved by transformers and exported by the model builder."""

import contextlib
import io
import runpy
import sys
from unittest import mock

import tokenizers
import torch
import transformers

VOCABULARY = 320
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}


def save_tokenizer(folder):
    letters = ["<pad>", "<s>", "</s>", *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())]
    own = tokenizers.Tokenizer(tokenizers.models.BPE({x: i for i, x in enumerate(letters)}, []))
    own.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    own.decoder = tokenizers.decoders.ByteLevel()
    named = {"pad_token": "<pad>", "bos_token": "<s>", "eos_token": "</s>"}
    transformers.PreTrainedTokenizerFast(tokenizer_object=own, **named).save_pretrained(folder)


def randomized(model, dtype=torch.float32):
    """Give each weight a value that `dtype` holds. Norms and biases would all be 1 or 0."""
    with torch.no_grad():
        for name, weight in model.named_parameters():
            is_scale = weight.ndim == 1 and "bias" not in name and float(weight.mean()) == 1
            weight.copy_((torch.randn_like(weight) * 0.15 + is_scale).to(dtype))
    return model.eval()


def make(kind, folder, dtype=torch.float32, shard_size="1GB", **settings):
    """Save a model in `dtype`, and return it in float32."""
    torch.manual_seed(0)
    is_nested = "text_config" in settings
    if is_nested:
        settings = settings | {"text_config": SIZES | settings["text_config"]}
    config = transformers.AutoConfig.for_model(
        kind, **(settings if is_nested else SIZES | settings)
    )
    auto = (
        transformers.AutoModelForImageTextToText if is_nested else transformers.AutoModelForCausalLM
    )
    randomized(auto.from_config(config), dtype).to(dtype).save_pretrained(
        folder, max_shard_size=shard_size
    )
    save_tokenizer(folder)
    return auto.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")


def build(source, folder, precision="fp32", *options):
    """Export a model with onnxruntime-genai's builder."""
    flags = ["-i", source, "-o", folder, "-p", precision, "-e", "cpu", "-c", folder / "cache"]
    arguments = ["builder", *map(str, flags), "--extra_options", "hf_token=false", *options]
    with mock.patch.object(sys, "argv", arguments), contextlib.redirect_stdout(io.StringIO()):
        runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__")
    return folder
