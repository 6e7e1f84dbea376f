"""A decoder and its caches stay on the device, and generate the same tokens as on the CPU."""

import pytest
from on_device import STRICT
from onward import genai

from models import llama
from support import small_language_models as small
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
