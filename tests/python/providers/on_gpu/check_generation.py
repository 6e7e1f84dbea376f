"""A decoder and its caches stay on the device, and generate the same tokens as on the CPU."""

import pytest
from on_device import STRICT
from onward import genai

from models import llama
from support import small_language_models as small
from support.small_language_models import engine, run


@pytest.mark.parametrize("form", ["int4", "concatenated"])
def test_searches_give_the_cpus_tokens(form, rng, tmp_path):
    if form == "int4":
        llama.write_onnx(small.LLAMA, form, tmp_path, rng)
        small.set_accuracy_level(tmp_path, 0)
    else:
        small.save(tmp_path, small.decoder(small.weights(rng)))
    models = genai.Model(tmp_path, **STRICT), genai.Model(tmp_path)
    # The first prompt outgrows its cache.
    prompts = [rng.integers(3, small.VOCABULARY, length).tolist() for length in (60, 7)]
    for search in ({}, {"num_beams": 2}):
        own, expected = (
            run(engine(x, max_new_tokens=8, min_new_tokens=8, **search), prompts) for x in models
        )
        assert own == expected
