"""Real quantized models agree with onnxruntime, and fuse."""

import collections

import numpy as np
import pytest

from models import real_quantized
from support.helpers import LEVELS, launched, load, run_onnxruntime

pytestmark = pytest.mark.full

NAMES = ["minilm-int8 1x128", "minilm-int8 sentence", "minilm-int8 batch", "minilm-uint8 1x128"]


@pytest.fixture(scope="module")
def cases():
    return real_quantized.cases()


def embeddings(outputs, inputs):
    vectors = (outputs[0] * inputs["attention_mask"][:, :, None]).sum(axis=1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@pytest.mark.parametrize("name", NAMES)
def test_agrees_with_onnxruntime(name, cases):
    """A last bit can move a number to the next code, and then later layers round differently."""
    path, inputs = cases[name]
    expected = embeddings(run_onnxruntime(path, inputs), inputs)
    for level in LEVELS:
        actual = embeddings(load(path, level).run(None, inputs), inputs)
        assert (actual * expected).sum(axis=1).min() > 0.99


@pytest.mark.parametrize("name", ["minilm-int8 1x128", "minilm-uint8 1x128"])
def test_short_sentences_often_have_the_very_same_codes(name, cases):
    """Where no code moves, nothing but float32's rounding is left."""
    path = cases[name][0]
    session = load(path)
    errors = []
    for sentence in real_quantized.SENTENCES:
        inputs = real_quantized.tokenized([sentence])
        errors.append(abs(session.run(None, inputs)[0] - run_onnxruntime(path, inputs)[0]).max())
    assert sum(error < 1e-4 for error in errors) >= 3


@pytest.mark.parametrize("name", NAMES)
def test_fuses(name, cases):
    path, inputs = cases[name]
    ops = collections.Counter(launched(load(path), inputs))
    assert (ops["IntegerLinear"], ops["Attention"], ops["LayerNormalization"]) == (36, 6, 13)
    assert not ops.keys() & {"MatMulInteger", "MatMul", "Softmax", "Gelu", "Erf"}
    assert ops["Add"] + ops["Cast"] <= 4
