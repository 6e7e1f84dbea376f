"""Generation against transformers', on tiny models with random weights."""

import json
import random
import subprocess
import sys

import numpy as np
import pytest
import tokenizers
import torch
import transformers
from onward import genai

LETTERS = "abcdefghij"
SPECIAL = ["<pad>", "<s>", "</s>"]
VOCABULARY = {token: i for i, token in enumerate([*SPECIAL, *LETTERS, "ab", "Ġ", "<x>"])}
IDS = {"vocab_size": len(VOCABULARY), "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
# PyTorch must be imported first, or it gets a C++ runtime that is too old for it.
BUILD = """import runpy, torch
runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__")"""


def save_tokenizer(folder):
    own = tokenizers.Tokenizer(tokenizers.models.BPE(VOCABULARY, [("a", "b")]))
    own.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    own.decoder = tokenizers.decoders.ByteLevel()
    own.add_special_tokens([*SPECIAL, "<x>"])
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=own, pad_token="<pad>")
    tokenizer.save_pretrained(folder)
    return tokenizer


def export(model, call, path, output, **inputs):
    class Wrapper(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, *values):
            return call(*values)

    torch.onnx.export(
        Wrapper().eval(),
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        output_names=[output],
        dynamic_axes={name: {0: "batch", 1: f"{name}_length"} for name in [*inputs, output]},
        dynamo=False,
    )


def decoder_only(folder):
    config = transformers.GPT2Config(
        n_embd=16, n_layer=1, n_head=2, n_positions=64, initializer_range=0.4, **IDS
    )
    config._attn_implementation = "eager"
    model = transformers.GPT2LMHeadModel(config).eval()
    ids = torch.ones(2, 3, dtype=torch.int64)

    def call(ids):
        return model(ids, attention_mask=torch.ones_like(ids), use_cache=False).logits

    export(model, call, folder / "model.onnx", "logits", input_ids=ids)
    return model


def encoder_decoder(folder):
    config = transformers.T5Config(
        d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2, initializer_factor=2.0, **IDS
    )
    config.decoder_start_token_id, config.n_positions = 0, 512
    config._attn_implementation = "eager"
    model = transformers.T5ForConditionalGeneration(config).eval()
    ids = torch.ones(2, 3, dtype=torch.int64)

    def encode(ids):
        return model.encoder(ids)[0]

    def decode(ids, states):
        return model(decoder_input_ids=ids, encoder_outputs=(states,), use_cache=False).logits

    export(model, encode, folder / "encoder_model.onnx", "states", input_ids=ids)
    inputs = {"input_ids": ids, "encoder_hidden_states": torch.zeros(2, 5, 16)}
    export(model, decode, folder / "decoder_model.onnx", "logits", **inputs)
    return model


@pytest.fixture(scope="module", params=[decoder_only, encoder_decoder])
def pair(request, tmp_path_factory):
    """Return a model's folder, and the model and tokenizer that it was made from."""
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("model")
    model = request.param(folder)
    model.config.save_pretrained(folder)
    return folder, model, save_tokenizer(folder)


def load_both(pair, settings):
    folder, model, _ = pair
    text = json.dumps({**IDS, "decoder_start_token_id": 0, **settings})
    (folder / "generation_config.json").write_text(text)
    model.generation_config = transformers.GenerationConfig.from_pretrained(folder)
    return genai.load(folder)


def by_transformers(pair, prompt, **search):
    _, model, tokenizer = pair
    ids = torch.tensor([tokenizer.encode(prompt)])
    mask = torch.ones_like(ids)
    tokens = model.generate(ids, attention_mask=mask, tokenizer=tokenizer, **search)[0].tolist()
    tokens = tokens[1 if model.config.is_encoder_decoder else ids.shape[1] :]
    return tokens[:-1] if tokens[-1] == IDS["eos_token_id"] else tokens


def random_settings(rng):
    def tokens(most):
        return rng.sample(range(3, len(VOCABULARY)), rng.randint(1, most))

    choices = {
        "suppress_tokens": tokens(3),
        "begin_suppress_tokens": [2, *tokens(6)],
        "bad_words_ids": [[2], *(tokens(2) for _ in range(6))],
        "sequence_bias": [[tokens(2), rng.choice([-np.inf, -2.0, 1.0, 3.0])] for _ in range(6)],
        "repetition_penalty": 1.6,
        "encoder_repetition_penalty": 1.8,
        "no_repeat_ngram_size": rng.randint(2, 3),
        "encoder_no_repeat_ngram_size": rng.randint(1, 2),
        "forced_eos_token_id": 2,
        "forced_bos_token_id": 1,
        "min_length": 7,
        "min_new_tokens": 3,
        "exponential_decay_length_penalty": [2, 1.5],
        "remove_invalid_values": True,
        "renormalize_logits": True,
        "stop_strings": [
            rng.choice([*LETTERS, "<x>"]),
            *("".join(rng.sample(LETTERS, 2)) for _ in range(9)),
        ],
        "length_penalty": rng.choice([-1.0, 0.5, 2.0]),
        "early_stopping": rng.choice([True, False, "never"]),
        "num_beams": rng.randint(2, 4),
        "max_new_tokens": 9,
    }
    return {"max_length": 13} | {
        name: value
        for name, value in choices.items()
        if rng.random() < 0.3 + 0.3 * (name == "num_beams")
    }


@pytest.mark.parametrize("seed", range(60))
def test_greedy_and_beam_search_under_any_settings(pair, seed):
    rng = random.Random(seed)
    settings = random_settings(rng)
    model = load_both(pair, settings)
    for length in (1, 4):
        prompt = "".join(rng.choices(LETTERS, k=length))
        stream = model.stream(prompt)
        list(stream)
        assert stream.tokens == by_transformers(pair, prompt), (prompt, settings)


@pytest.mark.parametrize("seed", range(40))
def test_samples_follow_the_same_distribution(pair, seed):
    rng = random.Random(seed)
    choices = {
        "temperature": rng.uniform(0.7, 4),
        "top_h": rng.uniform(0.5, 0.95),
        "top_k": rng.randint(4, 12),
        "top_p": rng.uniform(0.7, 0.99),
        "min_p": rng.uniform(0.02, 0.3),
        "typical_p": rng.uniform(0.4, 0.95),
        "epsilon_cutoff": rng.uniform(0.01, 0.1),
        "eta_cutoff": rng.uniform(0.01, 0.3),
        "sequence_bias": [[[5], 2.0]],
    }
    settings = {name: value for name, value in choices.items() if rng.random() < 0.45}
    load_both(pair, {"do_sample": True, "max_new_tokens": 1, **settings})
    folder, original, _ = pair
    result = original.generate(
        torch.tensor([[4, 7]]), output_scores=True, return_dict_in_generate=True
    )
    expected = result.scores[0][0].softmax(-1).numpy()

    model = genai.Model(folder)
    params = genai.GeneratorParams(model)
    drawn = []
    for random_seed in range(10):
        params.set_search_options(num_return_sequences=1000, random_seed=random_seed)
        generator = genai.Generator(model, params)
        generator.append_tokens([4, 7])
        generator.generate_next_token()
        drawn += generator.get_next_tokens().tolist()
    shares = np.bincount(drawn, minlength=len(expected)) / len(drawn)
    assert not shares[expected == 0].any(), settings
    assert shares[expected > 2e-3].all(), settings
    np.testing.assert_allclose(shares, expected, atol=0.025)


def test_t5_reads_and_writes_more_than_512_tokens(pair):
    if not pair[1].config.is_encoder_decoder:
        pytest.skip("its positions are a table")
    model = load_both(pair, {"no_repeat_ngram_size": 4})
    prompt = "".join(random.Random(0).choices("cdefghij", k=700))
    stream = model.stream(prompt, min_new_tokens=520, max_new_tokens=520)
    list(stream)
    assert stream.tokens == by_transformers(pair, prompt, min_new_tokens=520, max_new_tokens=520)


@pytest.mark.parametrize("precision", ["fp32", "int4"])
def test_a_builder_export_with_a_pruned_head(precision, tmp_path):
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1}
    config = transformers.LlamaConfig(num_attention_heads=4, initializer_range=0.2, **sizes, **IDS)
    transformers.LlamaForCausalLM(config).save_pretrained(tmp_path / "original")
    save_tokenizer(tmp_path / "original")
    texts = []
    for prunes in ("false", "true"):
        command = [sys.executable, "-c", BUILD, "-e", "cpu"]
        command += ["-i", tmp_path / "original", "-o", tmp_path / prunes, "-c", tmp_path / "cache"]
        command += ["-p", precision, "--extra_options", f"prune_lm_head={prunes}", "hf_token=false"]
        subprocess.run(command, check=True, capture_output=True)
        model = genai.load(tmp_path / prunes)
        texts.append(model.generate(["abcdefg", "j", "hhi"], min_new_tokens=8, max_new_tokens=8))
    assert texts[0] == texts[1]
