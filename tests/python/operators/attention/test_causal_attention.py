"""ONNX's Attention with `is_causal`, which builds no mask, against the reference evaluator."""

import itertools

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from support.helpers import LEVELS, assert_close, floats, launched, load, parse

LENGTHS = [(1, 1, 0), (1, 1, 70), (3, 3, 5), (90, 90, 0), (5, 80, 3), (4, 1, 2), (150, 20, 10)]
"""Each is the number of queries, new keys and past keys.

Queries after the last key may see none.
"""
SETTINGS = ["", ", left_window_size = 0", ", left_window_size = 9, softcap = 1.5"]
CASES = list(itertools.product(LENGTHS, SETTINGS))


def causal_case(rng, lengths, settings, dtype=np.float32):
    """Return a model, its inputs, and its expected outputs."""
    queries, keys, past = lengths
    sizes = {"q": (4, queries), "k": (2, keys), "v": (2, keys)}
    sizes |= {"pk": (2, past), "pv": (2, past)} if past else {}
    element = "float" if dtype == np.float32 else np.dtype(dtype).name
    ports = ", ".join(f"{element}[?, {heads}, ?, 16] {name}" for name, (heads, _) in sizes.items())
    operands = "q, k, v, , pk, pv" if past else "q, k, v"
    model = parse(f"({ports}) => (y) {{ y = Attention<is_causal = 1{settings}>({operands}) }}", 25)
    inputs = {name: floats(rng, 2, *size, 16).astype(dtype) for name, size in sizes.items()}
    wide = {name: x.astype(np.float32) for name, x in inputs.items()}
    return model, inputs, [ReferenceEvaluator(model).run(None, wide)[0].astype(dtype)]


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float16, 2e-3)])
@pytest.mark.parametrize(("lengths", "settings"), CASES)
def test_it_matches_the_reference(lengths, settings, dtype, tolerance, rng):
    model, inputs, expected = causal_case(rng, lengths, settings, dtype)
    for level in LEVELS:
        assert_close(load(model, level).run(None, inputs), expected, tolerance)
    assert "CausalAttention" in launched(load(model), inputs)


def test_without_keys_the_result_is_zero(rng):
    model, inputs, expected = causal_case(rng, (7, 1, 0), "")
    inputs |= {name: inputs[name][:, :, :0] for name in "kv"}
    assert_close(load(model).run(None, inputs), [np.zeros_like(expected[0])])
