"""Export a tiny model of each of many families with optimum, and save transformers' logits."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers
from optimum.exporters.onnx import main_export

SIZES = {
    "vocab_size": 300,
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 256,
    "initializer_range": 0.2,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
GROUPED = {"intermediate_size": 96, "num_key_value_heads": 2, "head_dim": 16}
WINDOWED = GROUPED | {"sliding_window": 20}
FAMILIES = {
    **dict.fromkeys(("gemma", "granite", "llama float16", "olmo2", "qwen2", "qwen3"), GROUPED),
    **{name: {} for name in ("bloom", "falcon", "gpt_bigcode")},
    **{name: {"intermediate_size": 96} for name in ("gpt_neox", "phi")},
    "gemma2": WINDOWED,
    "gemma3_text": WINDOWED | {"layer_types": ["sliding_attention", "full_attention"]},
    "gpt_neo": {"num_layers": 2, "attention_types": [[["global", "local"], 1]], "window_size": 20},
    "gptj": {"rotary_dim": 8},
    "mistral": WINDOWED,
    "opt": {"ffn_dim": 96, "word_embed_proj_dim": 64},
    "phi3": GROUPED | {"original_max_position_embeddings": 256},
}

torch.manual_seed(0)
for name, own in FAMILIES.items():
    config = transformers.AutoConfig.for_model(name.split()[0], **SIZES, **own)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    folder, tokens = Path(sys.argv[1]) / name, torch.randint(3, 300, (70,))
    with tempfile.TemporaryDirectory() as original:
        model.save_pretrained(original)
        dtype = "fp16" if "float16" in name else "fp32"
        main_export(original, folder, "text-generation-with-past", dtype=dtype, do_validation=False)
    with torch.no_grad():
        np.savez(folder / "expected.npz", tokens=tokens, logits=model(tokens[None]).logits[0])
