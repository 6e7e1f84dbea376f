"""Folders as transformers saves them, with random weights."""

import json

import ml_dtypes
import numpy as np
import safetensors.numpy

from models.safetensors_models import shapes
from support import small_language_models as small

LLAMA = {
    "model_type": "llama",
    "vocab_size": small.VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 400,
    "tie_word_embeddings": True,
    "eos_token_id": small.EOS,
}
EXPERTS = {"model_type": "qwen3_moe", "num_experts": 4, "num_experts_per_tok": 2}
EXPERTS |= {"moe_intermediate_size": 96}
MARKERS = "endoftext startoftranscript en de translate transcribe startoflm startofprev nospeech"
WHISPER_TOKENS = {
    name: i for i, name in enumerate([*MARKERS.split(), "notimestamps"], small.VOCABULARY)
}


def save(folder, config, all_shapes, rng, added=None):
    folder.mkdir(exist_ok=True)
    tensors = {
        name: (rng.standard_normal(shape) * 0.2 + ("norm.weight" in name)).astype(
            ml_dtypes.bfloat16
        )
        for name, shape in all_shapes
    }
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    return small.add_tokenizer(folder, added)


def llama(folder, rng, **changes):
    return save(folder, LLAMA | changes, shapes(LLAMA | changes), rng)


def lfm2(folder, rng):
    """Its first layer is a convolution, and its second is attention."""
    common = {"operator_norm": (64,), "ffn_norm": (64,), "feed_forward.w2": (64, 96)}
    common |= {"feed_forward.w1": (96, 64), "feed_forward.w3": (96, 64)}
    conv = {"conv.in_proj": (192, 64), "conv.conv": (64, 1, 3), "conv.out_proj": (64, 64)}
    attention = {"q_proj": (64, 64), "k_proj": (32, 64), "v_proj": (32, 64), "out_proj": (64, 64)}
    attention |= {"q_layernorm": (16,), "k_layernorm": (16,)}
    layers = [common | conv, common | {f"self_attn.{x}": shape for x, shape in attention.items()}]
    named = {"embed_tokens": (small.VOCABULARY, 64), "embedding_norm": (64,)}
    named |= {
        f"layers.{i}.{x}": shape for i, layer in enumerate(layers) for x, shape in layer.items()
    }
    config = LLAMA | {
        "model_type": "lfm2",
        "full_attn_idxs": [1],
        "block_auto_adjust_ff_dim": False,
    }
    return save(folder, config, [(f"model.{x}.weight", shape) for x, shape in named.items()], rng)


def whisper(folder, rng):
    ids = WHISPER_TOKENS
    vocabulary = ids["notimestamps"] + 1502
    config = {"model_type": "whisper", "architectures": ["WhisperForConditionalGeneration"]}
    config |= {"vocab_size": vocabulary, "d_model": 16, "max_target_positions": 48}
    config |= {"max_source_positions": 1500, "decoder_start_token_id": ids["startoftranscript"]}
    config |= dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), ids["endoftext"])
    modules = {"encoder.conv1": (16, 80, 3), "encoder.conv2": (16, 16, 3)}
    for side, attentions in (
        ("encoder", ["self_attn"]),
        ("decoder", ["self_attn", "encoder_attn"]),
    ):
        config |= {f"{side}_layers": 2, f"{side}_attention_heads": 2, f"{side}_ffn_dim": 32}
        layer = {"fc1": (32, 16), "fc2": (16, 32), "final_layer_norm": (16,)}
        for name in attentions:
            layer |= {f"{name}.{x}_proj": (16, 16) for x in ("q", "k", "v", "out")}
            layer[f"{name}_layer_norm"] = (16,)
        modules |= {f"{side}.layers.{i}.{x}": shape for i in range(2) for x, shape in layer.items()}
        modules[f"{side}.layer_norm"] = (16,)
    named = {f"{x}.bias": shape[:1] for x, shape in modules.items() if not x.endswith("k_proj")}
    modules |= {"encoder.embed_positions": (1500, 16), "decoder.embed_positions": (48, 16)}
    modules["decoder.embed_tokens"] = (vocabulary, 16)
    named |= {f"{x}.weight": shape for x, shape in modules.items()}
    settings = {key: value for key, value in config.items() if key.endswith("_token_id")}
    settings |= {"is_multilingual": True, "no_timestamps_token_id": ids["notimestamps"]}
    settings |= {"lang_to_id": {f"<|{x}|>": ids[x] for x in ("en", "de")}, "max_length": 48}
    settings |= {"task_to_id": {x: ids[x] for x in ("translate", "transcribe")}}
    settings |= {
        "max_initial_timestamp_index": 50,
        "suppress_tokens": [0, 1, 2, *list(ids.values())[1:]],
    }
    added = {f"<|{name}|>": True for name in ids}
    save(folder, config, [(f"model.{x}", shape) for x, shape in named.items()], rng, added)
    (folder / "generation_config.json").write_text(json.dumps(settings))
    return folder


def tones(seconds, rate=16_000):
    times = np.arange(int(seconds * rate)) / rate
    return (0.3 * np.sin(2500 * times + 90 * np.sin(7 * times))).astype(np.float32)
