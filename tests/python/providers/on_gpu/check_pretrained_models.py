"""Models that must be downloaded, against the CPU."""

import shutil

import pytest
from on_device import STRICT, load_on_device
from onward import genai

from generation.test_real_generation import prompts_for
from models import language_models, suite
from models.real_quantized import minilm_in_uint8
from models.real_transformers import derived, in_float16
from support.helpers import assert_close, cosine, load
from support.small_language_models import engine, run, set_accuracy_level

pytestmark = pytest.mark.full


@pytest.mark.parametrize("name", [*suite.EXTENDED, *suite.ENCODER_DECODERS])
def test_other_architectures(name):
    path, inputs = suite.model_path(name), suite.example_inputs(name)
    assert_close(load_on_device(path).run(None, inputs), load(path).run(None, inputs), 1e-4)


@pytest.mark.parametrize(
    ("make", "least"),
    [(lambda: derived("minilm-fp16", in_float16), 0.9999), (minilm_in_uint8, 0.995)],
    ids=["float16", "uint8"],
)
def test_minilm_in_narrow_types(make, least, rng):
    path, inputs = make(), suite.Case("minilm", 2, 20).inputs(rng)
    assert (
        cosine(load_on_device(path).run(None, inputs)[0], load(path).run(None, inputs)[0]) >= least
    )


@pytest.mark.parametrize("name", ["int4", "distilbert/distilgpt2", "google/flan-t5-small"])
def test_generation(name, tmp_path):
    if name == "int4":
        folder = set_accuracy_level(
            shutil.copytree(language_models.built(name), tmp_path / name), 0
        )
    else:
        folder = language_models.exported(name)
    models, prompts = (genai.Model(folder, **STRICT), genai.Model(folder)), prompts_for(folder)[1:3]
    for search in ({}, {"num_beams": 2}):
        own, expected = (run(engine(x, max_new_tokens=6, **search), prompts) for x in models)
        assert own == expected
