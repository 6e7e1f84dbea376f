"""Seeds for tests/fuzz/folders.cpp: a tiny model of each family, with its files joined."""

import json

import ml_dtypes
import numpy as np
import safetensors.numpy

WIDTH = 8
VECTOR, SQUARE = (WIDTH,), (WIDTH, WIDTH)
TOKENS = {"vocab_size": 8, "bos_token_id": 1, "eos_token_id": 7, "pad_token_id": 0}
LLAMA = TOKENS | {"model_type": "llama", "architectures": ["LlamaForCausalLM"]}
LLAMA |= {"hidden_size": WIDTH, "intermediate_size": WIDTH, "num_hidden_layers": 1}
LLAMA |= {"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 4, "rope_theta": 1e4}
LLAMA |= {"max_position_embeddings": 16, "tie_word_embeddings": True, "rms_norm_eps": 1e-5}
LLAMA |= {"hidden_act": "silu", "attention_bias": False, "mlp_bias": False}
WINDOW = {"sliding_window": 2, "layer_types": ["sliding_attention"]}
STRETCH = {"factor": 2.0, "original_max_position_embeddings": 2}
YARN = STRETCH | {"rope_type": "yarn", "beta_fast": 32, "beta_slow": 1, "truncate": True}
YARN |= {"mscale": 1, "mscale_all_dim": 1, "attention_factor": None}
EXPERTS = {"num_experts": 2, "num_experts_per_tok": 1}

ATTENTION = {f"self_attn.{x}_proj": SQUARE for x in "qo"}
ATTENTION |= {f"self_attn.{x}_proj": (4, WIDTH) for x in "kv"}
NORMS = dict.fromkeys(("input_layernorm", "post_attention_layernorm"), VECTOR)
MLP = {f"mlp.{x}_proj": SQUARE for x in ("gate", "up", "down")}
HEAD_NORMS = {f"self_attn.{x}_norm": (4,) for x in "qk"}
LAYER = ATTENTION | NORMS | MLP


def weights(modules, prefix=""):
    return {f"{prefix}{name}.weight": shape for name, shape in modules.items()}


def biases(modules, axis=0):
    return {f"{name}.bias": (shape[axis],) for name, shape in modules.items()}


def decoder(layer, others=None, norm="norm", width=WIDTH):
    """Takes the shapes of one layer's modules, and of its tensors that are no weights."""
    own = {f"layers.0.{x}": shape for x, shape in (weights(layer) | (others or {})).items()}
    own |= weights({"embed_tokens": (8, width), norm: (width,)})
    return {f"model.{name}": shape for name, shape in own.items()}


def llamas():
    llama3 = STRETCH | {"rope_type": "llama3", "low_freq_factor": 1, "high_freq_factor": 4}
    for rope in (llama3, YARN, {"type": "linear", "factor": 2}):
        yield LLAMA | {"rope_scaling": rope}, decoder(LAYER)
    yield LLAMA | {"tie_word_embeddings": False}, decoder(LAYER) | weights({"lm_head": SQUARE})
    yield LLAMA | WINDOW | {"model_type": "mistral"}, decoder(LAYER)
    factors = {f"{x}_multiplier": 0.5 for x in ("embedding", "attention", "residual")}
    yield LLAMA | factors | {"model_type": "granite", "logits_scaling": 2}, decoder(LAYER)
    rope = STRETCH | {"rope_type": "longrope", "long_factor": [2], "short_factor": [1]}
    phi = {"model_type": "phi3", "rope_parameters": rope, "partial_rotary_factor": 0.5}
    phi |= {"original_max_position_embeddings": 4, "sliding_window": 2}
    joined = dict.fromkeys(("self_attn.qkv_proj", "mlp.gate_up_proj"), (16, WIDTH))
    joined |= dict.fromkeys(("self_attn.o_proj", "mlp.down_proj"), SQUARE)
    yield LLAMA | phi, decoder(NORMS | joined)


def qwens():
    qwen = LLAMA | {"use_sliding_window": True, "sliding_window": 2, "max_window_layers": 0}
    yield qwen | {"model_type": "qwen2"}, decoder(LAYER, biases(ATTENTION))
    yield qwen | {"model_type": "qwen3"}, decoder(LAYER | HEAD_NORMS)
    qwen |= EXPERTS | {"model_type": "qwen3_moe", "moe_intermediate_size": WIDTH}
    qwen |= {"norm_topk_prob": True, "mlp_only_layers": [3], "decoder_sparse_step": 1}
    layer = ATTENTION | NORMS | HEAD_NORMS | {"mlp.gate": (2, WIDTH)}
    each = {x.replace("mlp", f"mlp.experts.{i}"): SQUARE for x in MLP for i in range(2)}
    yield qwen, decoder(layer | each)
    stacked = {"mlp.experts.gate_up_proj": (2, 16, WIDTH), "mlp.experts.down_proj": (2, *SQUARE)}
    yield qwen, decoder(layer, stacked)


def gemmas():
    gemma = LLAMA | WINDOW | {"query_pre_attn_scalar": 4, "final_logit_softcapping": 30}
    layer = LAYER | {f"{x}_feedforward_layernorm": VECTOR for x in ("pre", "post")}
    yield gemma | {"model_type": "gemma2", "attn_logit_softcapping": 50}, decoder(layer)
    gemma |= {"model_type": "gemma3_text", "rope_local_base_freq": 100, "rope_scaling": YARN}
    gemma |= {"sliding_window_pattern": 2, "rope_parameters": {"sliding_attention": {}}}
    yield gemma, decoder(layer | HEAD_NORMS)
    yield {"model_type": "gemma3", "text_config": gemma}, decoder(layer | HEAD_NORMS)


def gpt_oss(width):
    """Its experts are in MXFP4 if the width is that of a block."""
    config = LLAMA | WINDOW | EXPERTS | {"model_type": "gpt_oss", "attention_bias": True}
    config |= {"hidden_size": width, "intermediate_size": width}
    config |= {"swiglu_limit": 7, "swiglu_alpha": 1.7}
    layer = {x: (rows, width) for x, (rows, _) in ATTENTION.items()}
    layer |= {"self_attn.o_proj": (width, 8), "mlp.router": (2, width)}
    others = biases(layer) | {"self_attn.sinks": (2,)}
    for module, rows in (("gate_up_proj", 2 * width), ("down_proj", width)):
        name = f"mlp.experts.{module}"
        others[f"{name}_bias"] = (2, rows)
        if width == 32:
            config["quantization_config"] = {"quant_method": "mxfp4"}
            others |= {f"{name}_blocks": (2, rows, 1, 16), f"{name}_scales": (2, rows, 1)}
        else:
            others[name] = (2, width, rows)
    return config, decoder(layer | dict.fromkeys(NORMS, (width,)), others, width=width)


def gpt2():
    config = TOKENS | {"model_type": "gpt2", "n_embd": WIDTH, "n_inner": WIDTH, "n_positions": 8}
    config |= {"n_head": 2, "n_layer": 1, "activation_function": "gelu_new"}
    modules = dict.fromkeys(("h.0.ln_1", "h.0.ln_2", "ln_f"), VECTOR)
    modules |= {f"h.0.{x}": SQUARE for x in ("attn.c_proj", "mlp.c_fc", "mlp.c_proj")}
    modules["h.0.attn.c_attn"] = (WIDTH, 3 * WIDTH)
    return config, weights(modules | {"wte": SQUARE, "wpe": SQUARE}) | biases(modules, -1)


def lfm2():
    config = LLAMA | {"model_type": "lfm2", "num_hidden_layers": 2, "full_attn_idxs": [1]}
    config |= {"block_ff_dim": 12, "block_multiple_of": 8, "block_ffn_dim_multiplier": 1.0}
    config |= {"conv_L_cache": 3, "conv_bias": False}
    common = {"operator_norm": VECTOR, "ffn_norm": VECTOR}
    common |= {f"feed_forward.w{i}": SQUARE for i in (1, 2, 3)}
    conv = {"conv.in_proj": (24, WIDTH), "conv.conv": (WIDTH, 1, 3), "conv.out_proj": SQUARE}
    attention = {x.replace("o_proj", "out_proj"): shape for x, shape in ATTENTION.items()}
    attention |= {f"self_attn.{x}_layernorm": (4,) for x in "qk"}
    second = weights(common | attention, "model.layers.1.")
    return config, decoder(common | conv, norm="embedding_norm") | second


def whisper():
    config = TOKENS | {"model_type": "whisper", "d_model": WIDTH, "num_mel_bins": 2}
    config |= {"max_source_positions": 8, "max_target_positions": 8, "decoder_start_token_id": 1}
    modules = {"encoder.conv1": (WIDTH, 2, 3), "encoder.conv2": (*SQUARE, 3)}
    for side, attentions in (("encoder", ["self"]), ("decoder", ["self", "encoder"])):
        config |= {f"{side}_layers": 1, f"{side}_attention_heads": 2, f"{side}_ffn_dim": WIDTH}
        layer = {"fc1": SQUARE, "fc2": SQUARE, "final_layer_norm": VECTOR}
        for name in attentions:
            layer |= {f"{name}_attn.{x}_proj": SQUARE for x in ("q", "k", "v", "out")}
            layer[f"{name}_attn_layer_norm"] = VECTOR
        modules |= {f"{side}.layers.0.{x}": shape for x, shape in layer.items()}
        modules[f"{side}.layer_norm"] = VECTOR
    tables = ("encoder.embed_positions", "decoder.embed_positions", "decoder.embed_tokens")
    return config, weights(modules | dict.fromkeys(tables, SQUARE)) | biases(modules)


def saved(shapes):
    def tensor(name, shape):
        if name.endswith(("_blocks", "_scales")):
            return np.full(shape, 123, np.uint8)
        return np.resize(np.array([0.5, -0.25, 1, 0, 0.125], ml_dtypes.bfloat16), shape)

    return safetensors.numpy.save({name: tensor(name, shape) for name, shape in shapes.items()})


def adapter(modules):
    config = {"peft_type": "LORA", "task_type": "CAUSAL_LM", "r": 2, "lora_alpha": 4}
    config |= {"alpha_pattern": {"v_proj": 1}, "use_rslora": False, "use_dora": False}
    config |= {"lora_dropout": 0.0, "init_lora_weights": True, "base_model_name_or_path": "base"}
    factors = {f"{x}.lora_A": (2, WIDTH) for x in modules}
    factors |= {f"{x}.lora_B": (outputs, 2) for x, outputs in modules.items()}
    tensors = saved(weights(factors, "base_model.model."))
    return {"adapter_config.json": config, "adapter_model.safetensors": tensors}


def folder(model):
    config, shapes = model
    return {"config.json": config, "model.safetensors": saved(shapes)}


def folders():
    """Yields the files of each, by name, as bytes or as what JSON holds."""
    overlays = [{"quantize": "int4"}, {"quantize": "int8", "cache": {"size": 100_000}}]
    overlays += [{"cache": {"type": "bfloat16"}}]
    models = [*llamas(), *qwens(), *gemmas(), gpt_oss(WIDTH), gpt_oss(32), gpt2(), lfm2()]
    for i, model in enumerate([*models, whisper()]):
        yield folder(model)
        yield folder(model) | {"overlay.json": overlays[i % len(overlays)]}

    shapes = decoder(LAYER)
    llama = folder((LLAMA, shapes))
    for search in (
        {"do_sample": True, "temperature": 0.7, "top_k": 4, "top_p": 0.9, "max_new_tokens": 4},
        {"num_beams": 2, "max_length": 6, "suppress_tokens": [5], "eos_token_id": [6, 7]},
        {"prompt_lookup_num_tokens": 2, "repetition_penalty": 1.5, "min_new_tokens": 2},
    ):
        yield llama | {"generation_config.json": search}
    layer = "model.layers.0.self_attn"
    yield llama | adapter({f"{layer}.q_proj": 8, f"{layer}.v_proj": 4, "lm_head": 8})
    yield folder(gpt2()) | adapter({"transformer.h.0.attn.c_attn": 24})
    places = {name: f"{1 + i % 2}.safetensors" for i, name in enumerate(shapes)}
    shards = {x: saved({k: shapes[k] for k in shapes if places[k] == x}) for x in places.values()}
    yield {"config.json": LLAMA, "model.safetensors.index.json": {"weight_map": places}} | shards


def joined(files):
    return b"".join(
        f"\n--{name}\n".encode() + (x if isinstance(x, bytes) else json.dumps(x).encode())
        for name, x in files.items()
    )
