"""A decoder and its caches stay on the device, and generate the same tokens as on the CPU."""

import pytest
from on_device import STRICT
from onward import genai

from models import llama
from support import small_language_models as small
from support import small_safetensors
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
    # The experts run on the CPU.
    device = {"providers": STRICT["providers"]} if family == "experts" else STRICT
    results = []
    for options in (device, {}):
        generator = engine(genai.Model(genai.Config(tmp_path, quantize=quantize), **options))
        generator.append([list(range(3, 40))])
        generator.append([[7]])
        results.append(generator.logits(1))
    assert cosine(*results) > (0.9 if quantize else 0.99999)
