"""Each family from 16-bit safetensors on CUDA, beside transformers, or if rounded the CPU."""

import numpy as np
import pytest
import tiny_models
from check_families import BF16, F16, FAMILIES, TOKENS, cosine, expected_logits, generator_of

# isort: split
from onward import genai


@pytest.mark.parametrize("quantize", [None, "int4"])
@pytest.mark.parametrize("name", FAMILIES)
def test_a_prompt_and_its_next_tokens(name, quantize, tmp_path):
    settings = (F16 if len(name) % 2 else BF16) | FAMILIES[name]
    reference = tiny_models.make(name.split()[0], tmp_path, **settings)
    config = genai.Config(tmp_path, quantize=quantize)
    model = genai.Model(config, providers=["CUDAExecutionProvider"])
    assert model.device_type == "CUDA"
    generators = [generator_of(genai, x, TOKENS[:62], 5) for x in (model, genai.Model(config))]
    cosines = []
    for length in range(62, 67):
        own, expected = (generator.get_logits().ravel() for generator in generators)
        if not quantize:
            expected = expected_logits(reference, TOKENS[:length])
        cosines.append(cosine(own, expected))
        assert np.abs(own - expected).max() > 1e-4, "the activations were not rounded"
        for generator in generators:
            generator.append_tokens(TOKENS[length : length + 1].astype(np.int32))
    # Rounding may send a token to another expert, so no single position is judged.
    assert np.median(cosines) > (0.995 if quantize else 0.999)
