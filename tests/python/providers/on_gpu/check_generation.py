"""A decoder and its caches stay on the device, and generate the same tokens as on the CPU."""

import numpy as np
import pytest
from on_device import STRICT, only_on_cuda
from onward import genai

from models import llama
from support import small_language_models as small
from support import small_safetensors
from support.gpus import CUDA, PROVIDER
from support.helpers import cosine
from support.small_language_models import engine, run


@pytest.mark.parametrize("form", ["int4", "concatenated", "contiguous"])
def test_searches_give_the_cpus_tokens(form, rng, tmp_path):
    if form == "int4":
        llama.write_onnx(small.LLAMA, form, tmp_path, rng)
        small.set_accuracy_level(tmp_path, 0)
    else:
        small.save(tmp_path, small.decoder(small.weights(rng), positions=form != "contiguous"))
    models = genai.Model(tmp_path, **STRICT), genai.Model(tmp_path)
    # The first prompt outgrows its cache.
    prompts = [rng.integers(3, small.VOCABULARY, length).tolist() for length in (60, 7)]
    for search in ({}, {"num_beams": 2}):
        own, expected = (
            run(engine(x, max_new_tokens=8, min_new_tokens=8, **search), prompts) for x in models
        )
        assert own == expected


def test_a_float16_cache_with_a_shared_prefix(rng, tmp_path):
    llama.write_onnx(small.LLAMA, "fp32", tmp_path, rng)
    assert genai.Model(tmp_path, **STRICT)._engine.is_paged
    config = genai.Config(tmp_path)
    config.overlay('{"cache": {"type": "float16"}}')
    tokens = rng.integers(3, small.VOCABULARY, 150).tolist()
    results = []
    for model in (genai.Model(config, **STRICT), genai.Model(config)):
        for prompts in ([tokens[:45]], [tokens, tokens[:70]]):
            generator = engine(model)
            generator.append(prompts)
        results.append(generator.logits(1))
    assert cosine(*results) > 0.9999


@pytest.mark.parametrize("quantize", [None, "int8"])
@pytest.mark.parametrize("family", ["llama", "experts", "lfm2"])
def test_safetensors_give_the_cpus_logits(family, quantize, rng, tmp_path):
    if family == "lfm2":
        small_safetensors.lfm2(tmp_path, rng)
    else:
        small_safetensors.llama(
            tmp_path, rng, **small_safetensors.EXPERTS if family == "experts" else {}
        )
    results = []
    for options in (STRICT, {}):
        generator = engine(genai.Model(genai.Config(tmp_path, quantize=quantize), **options))
        generator.append([list(range(3, 40))])
        results.append([])
        for token in range(7, 12):
            generator.append([[token]])
            results[-1].append(generator.logits(1))
    # On CUDA the activations have 16 bits, and on the CPU a quantized model's have 8. That can send
    # a token to other experts.
    least = 0.9 if quantize else 0.99 if PROVIDER == CUDA else 0.99999
    assert np.median([*map(cosine, *results)]) > least


def test_whisper_hears_what_it_does_on_the_cpu(rng, tmp_path):
    folder = small_safetensors.whisper(tmp_path, rng)
    features, scores = rng.standard_normal((1, 80, 3000), np.float32), []
    for options in (STRICT, {}):
        whisper = genai._whisper.Whisper(genai.Model(folder, **options))
        heard = whisper._engine.encode(features)
        search = {"max_new_tokens": 1, "logprobs": 20}
        scores.append(dict(whisper._decode(heard, [whisper._start, 5, 6], search)[0][4]))
    common = scores[0].keys() & scores[1].keys()
    assert len(common) >= 15
    assert [scores[0][x] for x in common] == pytest.approx([scores[1][x] for x in common], abs=0.05)


@pytest.fixture(scope="module")
def writers(tmp_path_factory):
    """Return a float32 model on the device, and the same on the CPU."""
    folder = tmp_path_factory.mktemp("writer")
    llama.write_onnx(small.LLAMA, "fp32", folder, np.random.default_rng(0))
    small.add_tokenizer(folder)
    return genai.load(folder, **STRICT), genai.load(folder)


@only_on_cuda
@pytest.mark.parametrize(
    "search",
    [
        {"repetition_penalty": 1.3, "min_new_tokens": 6},
        {"temperature": 0.8, "top_k": 0},
        {"top_k": 20, "top_p": 0.9, "presence_penalty": 0.5, "logit_bias": {70: 3}},
        {"min_p": 0.1, "top_k": 0, "frequency_penalty": 0.3, "num_return_sequences": 2},
        {"typical_p": 0.8},
    ],
    ids=lambda search: next(iter(search)),
)
def test_a_seed_draws_the_cpus_tokens(search, writers):
    """Three prompts are padded to four rows, and the last one's repeats are drafted."""
    prompts = ["Once", "Upon a time", "ab ab ab ab ab a"]
    own, expected = (x.generate(prompts, max_new_tokens=6, seed=3, **search) for x in writers)
    assert own == expected
