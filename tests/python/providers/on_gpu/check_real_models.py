"""The benchmark's models, with only shape arithmetic on the host, against the CPU.

Random weights serve as well as real ones, so these need no network.
"""

import collections

import numpy as np
import pytest
from check_training import trainers
from on_device import copies, load_on_device
from onward import training

from models import suite
from real_models.test_real_models import LAYERS, MODELS
from support.helpers import assert_close, launched, load, parse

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
    assert events["LayerNormalization"] + events["ResidualNorm"] == (
        2 * layers + 1 if layers else 0
    )
    # Only the inputs, the outputs, and a few vectors of sizes or positions are copied.
    assert events["Copy"] <= len(inputs) + len(expected) + 4, copies(session, inputs)


def test_a_tensor_too_large_for_32_bit_indices():
    graph = """(uint8[3] x, int64[2] shape) => (uint8[3] y) {
        wide = Expand(x, shape) twice = Add(wide, wide) y = Gather(twice, last) }"""
    session = load_on_device(parse(graph, last=np.int64(-1)))
    assert session.run(None, {"x": [1, 2, 3], "shape": [3 << 27, 3]})[0].tolist() == [2, 4, 6]


def test_a_bert_training_step(rng):
    """BERT has a new head, and its dropout is on."""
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
