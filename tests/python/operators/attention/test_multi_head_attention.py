"""Attention and MultiHeadAttention of the com.microsoft domain, against onnxruntime."""

import numpy as np
import pytest

from support.helpers import (
    check,
    floats,
    i32,
    one_node,
)

MASKS = {
    "none": None,
    "ends": i32([5, 3]),
    "ends and starts": i32([5, 4, 0, 1]),
    "keys": i32([[1, 1, 1, 1, 1], [1, 0, 1, 0, 0]]),
    "queries and keys": i32([np.tri(5), np.ones((5, 5))]),
}


@pytest.mark.parametrize("mask", MASKS)
def test_attention(rng, mask):
    inputs = [
        floats(rng, 2, 5, 6),
        floats(rng, 6, 20),
        floats(rng, 20),
        MASKS[mask],
        None,
        floats(rng, 1, 2, 5, 5),
    ]
    model, fed = one_node(
        "Attention", inputs, constants=(1, 2), num_heads=2, qkv_hidden_sizes=[8, 8, 4]
    )
    assert check(model, fed).endswith("Attention")


def test_attention_with_a_past(rng):
    inputs = [
        floats(rng, 2, 2, 6),
        floats(rng, 6, 18),
        floats(rng, 18),
        MASKS["keys"],
        floats(rng, 2, 2, 2, 3, 3),
    ]
    check(*one_node("Attention", inputs, 2, num_heads=2, unidirectional=1, scale=0.3))


@pytest.mark.parametrize("form", ["plain", "past", "cached cross"])
def test_multi_head_attention(rng, form):
    q, bias = floats(rng, 2, 3, 8), floats(rng, 24)
    inputs = {
        "plain": [
            q,
            floats(rng, 2, 5, 8),
            floats(rng, 2, 5, 8),
            bias,
            MASKS["keys"],
            floats(rng, 2, 1, 3, 5),
        ],
        "past": [
            q,
            floats(rng, 2, 3, 8),
            floats(rng, 2, 3, 8),
            bias,
            None,
            None,
            floats(rng, 2, 2, 4, 4),
            floats(rng, 2, 2, 4, 4),
        ],
        "cached cross": [q, floats(rng, 2, 2, 5, 4), floats(rng, 2, 2, 5, 4)],
    }[form]
    has_past = form == "past"
    check(
        *one_node(
            "MultiHeadAttention",
            inputs,
            3 if has_past else 1,
            num_heads=2,
            unidirectional=int(has_past),
        )
    )
