"""Real models, with only shape arithmetic on the host, against the CPU."""

import collections
import shutil

import language_models
import numpy as np
import pytest
import suite
from check_training import trainers
from helpers import assert_close, cosine, launched, load, parse
from on_device import STRICT, copies, load_on_device
from onward import genai, training
from real_quantized import minilm_in_uint8
from real_transformers import derived, in_float16
from small_language_models import engine, run, set_accuracy_level
from test_real_generation import prompts_for
from test_real_models import LAYERS, MODELS

pytestmark = pytest.mark.full


@pytest.mark.parametrize("name", MODELS)
def test_the_suite(name, rng):
    is_image = name.startswith(suite.IMAGE_MODELS)
    case = suite.Case(name) if is_image else suite.Case(name, 2, 70)
    path, inputs = suite.model_path(name), case.inputs(rng, padded=True)
    session = load_on_device(path)
    expected = load(path).run(None, inputs)
    assert_close(session.run(None, inputs), expected, 1e-4)
    events = collections.Counter(launched(session, inputs))
    layers = LAYERS.get(name.removesuffix("-dynamo"), 0)
    assert events["Attention"] == layers
    assert events["LayerNormalization"] == (2 * layers + 1 if layers else 0)
    # The inputs, the outputs, and a few vectors of sizes or of positions.
    assert events["Copy"] <= len(inputs) + len(expected) + 4, copies(session, inputs)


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


def test_a_tensor_too_large_for_32_bit_indices():
    graph = """(uint8[3] x, int64[2] shape) => (uint8[3] y) {
        wide = Expand(x, shape) twice = Add(wide, wide) y = Gather(twice, last) }"""
    session = load_on_device(parse(graph, last=np.int64(-1)))
    assert session.run(None, {"x": [1, 2, 3], "shape": [3 << 27, 3]})[0].tolist() == [2, 4, 6]


def test_a_bert_training_step(rng):
    """With a new head, and with its dropout on."""
    batch = suite.Case("bert", 2, 20).inputs(rng, padded=True) | {"labels": [0, 2]}
    pair = trainers(
        suite.model_path("bert"), "cross_entropy", training.AdamW(1e-5), head=training.Head(3)
    )
    own, expected = (trainer.gradients(batch) for trainer in pair)
    largest = max(np.abs(g).max() for g in expected.values())
    for name, g in expected.items():
        np.testing.assert_allclose(own[name], g, 0, 1e-4 * np.abs(g).max() + 1e-6 * largest, name)
    for _ in range(2):
        own, expected = (trainer.train_step(batch) for trainer in pair)
        assert own == pytest.approx(expected, rel=1e-3)
