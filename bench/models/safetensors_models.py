"""Language models in safetensors, and the same weights as llama.cpp's own tools would hold them."""

import json
import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from onward import genai

from models import language_models
from models.derived import derive

_HEADS = {"head_dim": 64, "num_key_value_heads": 8, "tie_word_embeddings": True}
_HEADS |= {"max_position_embeddings": 8192, "eos_token_id": 2}
RANDOM = {
    # These are the sizes of Llama 3.2 1B.
    "llama-1b": _HEADS
    | {"model_type": "llama", "vocab_size": 128_256, "hidden_size": 2048}
    | {"num_hidden_layers": 16, "num_attention_heads": 32, "intermediate_size": 8192},
    # A token uses 0.4 of its 1.3 billion weights, as in the smallest mixture of Granite 3.
    "moe-1b": _HEADS
    | {"model_type": "qwen3_moe", "vocab_size": 49_152, "hidden_size": 1024}
    | {"num_hidden_layers": 24, "num_attention_heads": 16, "intermediate_size": 512}
    | {"num_experts": 32, "num_experts_per_tok": 8, "moe_intermediate_size": 512}
    | {"norm_topk_prob": True},
}


def config_of(folder: Path) -> dict[str, Any]:
    return json.loads((folder / "config.json").read_text())


def shapes(config: dict[str, Any]) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Yield the name and shape of each tensor of a Llama or a Qwen3 mixture that is tied."""
    width, inner = config["hidden_size"], config["intermediate_size"]
    depth = width // config["num_attention_heads"]
    keys = config["num_key_value_heads"] * depth
    layer: dict[str, tuple[int, ...]] = {"input_layernorm": (width,)}
    layer |= {f"self_attn.{x}_proj": (width if x in "qo" else keys, width) for x in "qkvo"}
    layer["post_attention_layernorm"] = (width,)
    mlps = ["mlp"]
    if experts := config.get("num_experts"):
        layer |= {
            "self_attn.q_norm": (depth,),
            "self_attn.k_norm": (depth,),
            "mlp.gate": (experts, width),
        }
        mlps = [f"mlp.experts.{i}" for i in range(experts)]
    for mlp in mlps:
        layer |= {f"{mlp}.{x}_proj": (inner, width) for x in ("gate", "up")}
        layer[f"{mlp}.down_proj"] = (width, inner)
    yield "model.embed_tokens.weight", (config["vocab_size"], width)
    yield "model.norm.weight", (width,)
    for i in range(config["num_hidden_layers"]):
        yield from ((f"model.layers.{i}.{name}.weight", shape) for name, shape in layer.items())


def held_bytes(config: dict[str, Any], quantize: str | None) -> float:
    """Return the bytes of the weights as Onward holds them."""

    def each(name: str) -> float:
        if not quantize or not re.search("_proj|embed", name):
            return 2
        return (1 if quantize == "int8" or "embed" in name else 0.5) + 2 / 32

    return sum(np.prod(shape, dtype=float) * each(name) for name, shape in shapes(config))


def folder_of(name: str) -> Path:
    if name not in RANDOM:
        return genai.Config(language_models.SMOLLM2, variant="safetensors")._parsed.folder

    def write(folder: Path) -> None:
        rng = np.random.default_rng(0)

        def draw(shape: tuple[int, ...]) -> NDArray[Any]:
            numbers = rng.standard_normal(shape, np.float32) * np.float32(shape[-1] ** -0.5)
            return (numbers + (len(shape) == 1)).astype(ml_dtypes.bfloat16)

        folder.mkdir()
        (folder / "config.json").write_text(json.dumps(RANDOM[name]))
        tensors = {key: draw(shape) for key, shape in shapes(RANDOM[name])}
        safetensors.numpy.save_file(tensors, folder / "model.safetensors")

    return derive(f"{name}-safetensors", write, "")


def _write_f16_gguf(folder: Path, path: Path) -> None:
    """Write a file that is good for timing alone: it has no tokenizer, and other rotary pairs."""
    import gguf

    config = config_of(folder)
    experts = config.get("num_experts")
    architecture = gguf.MODEL_ARCH.QWEN3MOE if experts else gguf.MODEL_ARCH.LLAMA
    writer = gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[architecture])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")
    if experts:
        writer.add_expert_count(experts)
        writer.add_expert_used_count(config["num_experts_per_tok"])
        writer.add_expert_feed_forward_length(config["moe_intermediate_size"])
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    for name in [x for x in tensors if ".experts.0." in x]:
        parts = [tensors.pop(name.replace(".experts.0.", f".experts.{i}.")) for i in range(experts)]
        tensors[name.replace(".experts.0.", ".experts.")] = np.stack(parts)
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    while tensors:
        name, tensor = tensors.popitem()
        is_small = tensor.ndim == 1 or name.endswith("mlp.gate.weight")
        own = names.get_name(name, (".weight",))
        writer.add_tensor(own, tensor.astype(np.float32 if is_small else np.float16))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def as_gguf(name: str, quantize: str | None) -> Path:
    """Return the model in F16, or as llama-quantize rounds that to Q4_0."""
    whole = derive(f"{name}-f16", lambda path: _write_f16_gguf(folder_of(name), path), ".gguf")
    if not quantize:
        return whole
    tool = f"{os.environ['ONWARD_LLAMA_CPP']}/bin/llama-quantize"

    def write(path: Path) -> None:
        subprocess.run([tool, whole, path, "Q4_0"], check=True, capture_output=True)

    return derive(f"{name}-f16-q4_0", write, ".gguf")
