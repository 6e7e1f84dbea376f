"""Each family's safetensors against transformers, and exports against onnxruntime-genai."""

import json
import shutil
from unittest import mock

import numpy as np
import pytest
import safetensors.torch
import tiny_models
import torch
import transformers

import onnx

# PyTorch must be imported first, or it gets a C++ runtime that is too old for it.
# isort: split
import onnxruntime_genai as peer
from onward import _core, genai

LENGTH = 90
TOKENS = np.random.default_rng(0).integers(3, tiny_models.VOCABULARY, LENGTH)
BF16, F16 = {"dtype": torch.bfloat16}, {"dtype": torch.float16}
WINDOW = {"head_dim": 16, "sliding_window": 20}
TIED = {"tie_word_embeddings": True}


def rope(kind, **more):
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 500.0, **more}}


ORIGINAL = {"original_max_position_embeddings": 64}
LLAMA3 = rope("llama3", factor=4.0, low_freq_factor=1.0, high_freq_factor=4.0, **ORIGINAL)
LONG = {"short_factor": [1 + i / 8 for i in range(8)], "long_factor": [1.0 + i for i in range(8)]}
GEMMA3 = WINDOW | {
    "num_hidden_layers": 3,
    "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
    "query_pre_attn_scalar": 24,
    "rope_parameters": {
        "full_attention": {"rope_type": "linear", "factor": 4.0, "rope_theta": 9000.0},
        "sliding_attention": {"rope_type": "default", "rope_theta": 100.0},
    },
}
SIGLIP = {
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
}
EXPERTS = {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
GPT_OSS = WINDOW | {"num_local_experts": 5, "num_experts_per_tok": 3, "swiglu_limit": 1.5}
FAMILIES = {
    "llama": BF16 | LLAMA3 | TIED | {"shard_size": "60KB"},
    "llama biased": {
        "attention_bias": True,
        "mlp_bias": True,
        "head_dim": 24,
        "hidden_act": "gelu",
    },
    "llama odd": F16
    | rope("linear", factor=2.0)
    | {"hidden_size": 42, "intermediate_size": 77, "num_attention_heads": 3, "head_dim": 8}
    | {"num_key_value_heads": 1, "vocab_size": 333, "num_hidden_layers": 1},
    "mistral": WINDOW | BF16,
    "qwen2": TIED | rope("yarn", factor=4.0, beta_fast=8.0, beta_slow=2.0, **ORIGINAL),
    "qwen2 windowed": {"use_sliding_window": True, "sliding_window": 33, "max_window_layers": 1},
    "qwen3": F16 | {"head_dim": 32, "num_key_value_heads": 4},
    "qwen3_moe": BF16 | EXPERTS | {"norm_topk_prob": True},
    "qwen3_moe mixed": EXPERTS
    | {"num_hidden_layers": 4, "decoder_sparse_step": 2, "mlp_only_layers": [3]},
    "gemma2": WINDOW | {"query_pre_attn_scalar": 24, "attn_logit_softcapping": 2.0},
    "gemma3_text": GEMMA3 | BF16,
    "gemma3 with images": {"text_config": GEMMA3, "vision_config": SIGLIP},
    "phi3": {"original_max_position_embeddings": 256, "sliding_window": 40},
    "phi3 long": BF16
    | TIED
    | ORIGINAL
    | {"hidden_size": 128}
    | rope("longrope", partial_rotary_factor=0.5, **LONG),
    "granite": {"embedding_multiplier": 3.0, "attention_multiplier": 0.1}
    | {"residual_multiplier": 0.4, "logits_scaling": 2.0},
    "gpt_oss": GPT_OSS | BF16,
    "lfm2": BF16 | {"num_hidden_layers": 3, "layer_types": ["conv", "full_attention", "conv"]},
    "lfm2 biased": {"full_attn_idxs": [0], "conv_bias": True, "conv_L_cache": 5}
    | {"block_auto_adjust_ff_dim": False, "tie_word_embeddings": False},
    "gpt2": {},
}
QWEN3_5 = {
    "head_dim": 16,
    "layer_types": ["linear_attention", "full_attention"],
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 76,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
} | rope("default", partial_rotary_factor=0.5, mrope_section=[2, 1, 1], mrope_interleaved=True)
VISION = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2}
ONLY_EXPORTED = {
    "qwen3_5": {"text_config": QWEN3_5, "vision_config": VISION},
    "qwen3_5_moe": {
        "text_config": QWEN3_5 | EXPERTS | {"shared_expert_intermediate_size": 32},
        "vision_config": VISION,
    },
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Return a function that gives a model's folder, and the model in transformers."""
    made = {}

    def get(name):
        if name not in made:
            folder = tmp_path_factory.mktemp("model")
            settings = (FAMILIES | ONLY_EXPORTED)[name]
            made[name] = folder, tiny_models.make(name.split()[0], folder, **settings)
        return made[name]

    return get


def generator_of(api, model, prompt, count=0):
    params = api.GeneratorParams(model)
    length = len(prompt) + count + 1
    params.set_search_options(max_length=length, min_length=length, do_sample=False)
    generator = api.Generator(model, params)
    generator.append_tokens(np.array(prompt, np.int32))
    return generator


def logits_of(model, tokens=TOKENS, api=genai):
    return generator_of(api, model, tokens).get_logits().ravel()


def greedy(api, model, prompt, count):
    generator = generator_of(api, model, prompt, count)
    for _ in range(count):
        generator.generate_next_token()
    return generator.get_sequence(0)[len(prompt) :].tolist()


@torch.no_grad()
def expected_logits(reference, tokens=TOKENS):
    return reference(torch.tensor(np.array([tokens])), use_cache=False).logits[0, -1].numpy()


@pytest.mark.parametrize("name", FAMILIES)
def test_gives_the_logits_and_tokens_of_transformers(saved, name):
    folder, reference = saved(name)
    model = genai.Model(folder)
    assert model._engine.is_paged
    for length in (1, 7, 64, 65, LENGTH):
        expected = expected_logits(reference, TOKENS[:length])
        np.testing.assert_allclose(logits_of(model, TOKENS[:length]), expected, atol=1e-4, rtol=0)
    sequence = list(TOKENS[:15])
    for _ in range(60):
        scores = expected_logits(reference, sequence)
        scores[2] = -np.inf
        sequence.append(int(scores.argmax()))
    assert greedy(genai, model, TOKENS[:15], 60) == sequence[15:]


@pytest.mark.parametrize("name", ["lfm2", "qwen3_moe"])
def test_gives_the_beams_of_transformers(saved, name):
    folder, reference = saved(name)
    search = {"num_beams": 3, "max_length": 80, "min_length": 80}
    model = genai.Model(folder)
    params = genai.GeneratorParams(model)
    params.set_search_options(**search)
    generator = genai.Generator(model, params)
    generator.append_tokens(TOKENS[:50].astype(np.int32))
    while not generator.is_done():
        generator.generate_next_token()
    expected = reference.generate(torch.tensor(TOKENS[None, :50]), use_cache=False, **search)
    assert generator.get_sequence(0).tolist() == expected[0].tolist()


def edit_config(source, folder, *removed, **changes):
    shutil.copytree(source, folder, dirs_exist_ok=True)
    config = json.loads((folder / "config.json").read_text())
    config = {key: value for key, value in config.items() if key not in removed} | changes
    (folder / "config.json").write_text(json.dumps(config))


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("llama", {"rope_scaling": LLAMA3["rope_parameters"] | {"factor": 8.0}}),
        (
            "qwen2",
            {"rope_theta": 70.0, "rope_scaling": {"type": "yarn", "factor": 2.0, **ORIGINAL}},
        ),
        ("qwen3", {"rope_theta": 70.0, "rope_scaling": None}),
        ("mistral", {"sliding_window": None, "rope_scaling": {"type": "dynamic", "factor": 2.0}}),
        ("gemma2", {}),
        ("gemma3_text", {"sliding_window_pattern": 3, "rope_local_base_freq": 50.0}),
        (
            "gemma3_text",
            {
                "sliding_window_pattern": 2,
                "rope_scaling": rope("linear", factor=8.0)["rope_parameters"],
            },
        ),
        (
            "phi3 long",
            {"partial_rotary_factor": 0.5, "rope_scaling": {"type": "longrope", **LONG}},
        ),
        ("gpt_oss", {}),
        ("lfm2", {"full_attn_idxs": [1]}),
    ],
)
def test_reads_the_configs_of_older_transformers(saved, tmp_path, name, keys):
    edit_config(saved(name)[0], tmp_path, "rope_parameters", "layer_types", **keys)
    reference = transformers.AutoModelForCausalLM.from_pretrained(
        tmp_path, dtype=torch.float32, attn_implementation="eager"
    )
    actual = logits_of(genai.Model(tmp_path))
    np.testing.assert_allclose(actual, expected_logits(reference), atol=1e-4, rtol=0)


def with_mxfp4(source, folder):
    """Give a gpt-oss random experts in MXFP4, and return the same model in transformers."""
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    reference = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    edit_config(source, folder, quantization_config={"quant_method": "mxfp4"})
    tensors = safetensors.torch.load_file(source / "model.safetensors")
    for name in [x for x in tensors if x.endswith(("gate_up_proj", "down_proj"))]:
        count, depth, rows = tensors.pop(name).shape
        blocks = torch.randint(256, (count, rows, depth // 32, 16), dtype=torch.uint8)
        scales = torch.randint(121, 124, (count, rows, depth // 32), dtype=torch.uint8)
        tensors |= {name + "_blocks": blocks, name + "_scales": scales}
        reference.get_parameter(name).data = convert_moe_packed_tensors(blocks, scales).float()
    safetensors.torch.save_file(tensors, folder / "model.safetensors")
    return reference


def cosine(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def test_reads_experts_in_mxfp4(saved, tmp_path):
    expected = expected_logits(with_mxfp4(saved("gpt_oss")[0], tmp_path / "model"))
    converted = genai.convert(tmp_path / "model", tmp_path / "onnx")
    for folder in (tmp_path / "model", converted):
        np.testing.assert_allclose(logits_of(genai.Model(folder)), expected, atol=1e-4, rtol=0)
    assert (
        cosine(logits_of(genai.Model(genai.Config(tmp_path / "model", quantize="int4"))), expected)
        > 0.9
    )


@pytest.mark.parametrize("name", FAMILIES)
def test_converts_for_onnxruntime_genai(saved, tmp_path, name):
    folder, reference = saved(name)
    genai.convert(folder, tmp_path)
    onnx.checker.check_model(tmp_path / "model.onnx")
    own, again, theirs = genai.Model(folder), genai.Model(tmp_path), peer.Model(str(tmp_path))
    assert again._engine.is_paged
    assert (tmp_path / "model.onnx.data").stat().st_size < 1.6 * sum(
        x.stat().st_size for x in folder.glob("*.safetensors")
    )
    for model, api in ((again, genai), (theirs, peer)):
        np.testing.assert_allclose(logits_of(model, api=api), expected_logits(reference), atol=2e-4)
        assert greedy(api, model, TOKENS[:15], 40) == greedy(genai, own, TOKENS[:15], 40)


@pytest.mark.parametrize(("quantize", "least"), [("int8", 0.995), ("int4", 0.8)])
@pytest.mark.parametrize("name", ["llama", "llama odd", "qwen3_moe", "gpt_oss", "lfm2", "gpt2"])
def test_rounds_alike_on_loading_and_converting(saved, tmp_path, name, quantize, least):
    folder, reference = saved(name)
    config = genai.Config(folder, quantize=quantize)
    config.overlay('{"cache": {"type": "float32"}}')
    model = genai.Model(config)
    rounded = logits_of(model)
    # Rounding may send a token to another expert, so no single position is judged.
    cosines = [
        cosine(logits_of(model, TOKENS[:n]), expected_logits(reference, TOKENS[:n]))
        for n in range(9, LENGTH, 9)
    ]
    assert least < np.median(cosines) < 1 - 1e-6
    genai.convert(folder, tmp_path, quantize=quantize)
    np.testing.assert_allclose(logits_of(genai.Model(tmp_path)), rounded, atol=1e-5)
    assert cosine(logits_of(peer.Model(str(tmp_path)), api=peer), rounded) > 0.99


def assert_batches(model):
    """Requests that share prefixes and steps must get the bits that each gets alone."""
    engine = model._engine
    assert engine.is_paged
    options = model._config.search.updated(
        '{"max_new_tokens": 40, "min_new_tokens": 40, "logprobs": 0}'
    )
    prompts = [TOKENS[:n].tolist() for n in (70, 3, 33, 70, 64, 90)] + [TOKENS[5:50].tolist()]

    def run(engine, prompts):
        requests = [_core.Request(engine, x, engine.rules(options)) for x in prompts]
        while engine.run_for(1):
            pass
        return [request.take() for request in requests]

    together = run(engine, prompts)
    assert engine.statistics()["steps"] < 100
    assert engine.statistics()["used_bytes"] == 0
    for prompt, expected in zip(prompts, together, strict=True):
        assert run(genai.Model(model._config.folder)._engine, [prompt]) == [expected]


def build(source, folder, *flags):
    """Run the builder. For Gemma 3 and Phi-3 it looks for the keys that transformers 4 wrote."""
    given = json.loads((source / "config.json").read_text()).get("rope_parameters", {})
    if "full_attention" in given or "long_factor" in given:
        flat = given | given.get("full_attention", {"type": "longrope"})
        edit_config(source, source := folder / "source", rope_parameters=flat)
    with mock.patch.object(
        transformers.Gemma3TextConfig, "rope_local_base_freq", 100.0, create=True
    ):
        return tiny_models.build(source, folder, *flags)


BUILT = [
    *((name, "fp32") for name in ("llama", "qwen2", "qwen3", "gemma2", "gemma3_text", "granite")),
    *((name, "fp32") for name in ("gpt_oss", "lfm2", "qwen3_5", "qwen3_5_moe", "phi3 long")),
    # onnxruntime-genai fails on its own export of these two, unless that has whole caches.
    *((name, "fp32 windowed_kv_cache=false") for name in ("mistral", "phi3")),
    ("llama", "fp32 prune_lm_head=true"),
]


@pytest.mark.parametrize(("name", "flags"), BUILT)
def test_runs_the_export_of_the_builder(saved, tmp_path, name, flags):
    build(saved(name)[0], tmp_path, *flags.split())
    model, theirs = genai.Model(tmp_path), peer.Model(str(tmp_path))
    assert_batches(model)
    np.testing.assert_allclose(logits_of(model), logits_of(theirs, api=peer), atol=2e-4)
    # onnxruntime-genai reads a sequence again with the long angles only at a length of 4,097.
    count = 45 if "long" in name else 60
    assert greedy(genai, model, TOKENS[:15], count) == greedy(peer, theirs, TOKENS[:15], count)


@pytest.mark.parametrize("name", ["gpt_oss", "qwen3_5_moe"])
def test_runs_the_quantized_experts_of_the_builder(saved, tmp_path, name):
    source = saved(name)[0]
    if name == "gpt_oss":
        with_mxfp4(source, source := tmp_path / "model")
    folder = tiny_models.build(source, tmp_path / "onnx", "int4", "accuracy_level=0")
    assert "QMoE" in {node.op_type for node in onnx.load(folder / "model.onnx").graph.node}
    model, theirs = genai.Model(folder), peer.Model(str(folder))
    assert_batches(model)
    assert greedy(genai, model, TOKENS[:15], 60) == greedy(peer, theirs, TOKENS[:15], 60)


@pytest.mark.parametrize("name", ["lfm2", "qwen3_moe", "gpt_oss"])
def test_batches_safetensors(saved, name):
    assert_batches(genai.Model(saved(name)[0]))


@pytest.mark.parametrize("name", ["qwen3", "qwen3_5"])
def test_joins_an_export_whose_embeddings_are_apart(saved, tmp_path, name):
    """These files are laid out as onnx-community's are."""
    whole = build(saved(name)[0], tmp_path / "whole")
    folder = tmp_path / "split"
    shutil.copytree(saved(name)[0], folder, ignore=shutil.ignore_patterns("*.safetensors"))
    (folder / "onnx").mkdir()
    model = onnx.load(whole / "model.onnx")
    graph = model.graph
    (gather,) = (node for node in graph.node if "input_ids" in node.input)
    embeddings = onnx.helper.make_tensor_value_info("inputs_embeds", 1, ["batch", "length", 64])
    for node in graph.node:
        node.input[:] = [embeddings.name if x == gather.output[0] else x for x in node.input]
    gather.output[0] = embeddings.name
    table = [x for x in graph.initializer if x.name == gather.input[0]]
    lookup = onnx.helper.make_graph([gather], "embed", graph.input[:1], [embeddings], table)
    onnx.save(
        onnx.helper.make_model(lookup, opset_imports=model.opset_import),
        folder / "onnx/embed_tokens.onnx",
    )
    graph.node.remove(gather)
    graph.input[0].CopyFrom(embeddings)
    onnx.save(model, folder / "onnx/decoder_model_merged.onnx")
    split = genai.Model(folder)
    assert_batches(split)
    np.testing.assert_array_equal(logits_of(split), logits_of(genai.Model(whole)))
