"""Tensors with no elements, against numpy."""

import numpy as np
import pytest
from helpers import LEVELS, load, parse

X = np.zeros((0, 3), np.float32)
ONES = np.ones((3, 2), np.float32)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = MatMul(x, w)", X @ ONES),
        ("t = Transpose(x) y = MatMul(t, x)", X.T @ X),
        ("t = Transpose(x) y = Gemm(t, x, one)", X.T @ X + 1),
        ("y = ReduceSum(x, zero)", X.sum(0, keepdims=True)),
        ("y = ReduceMax(x, zero)", np.full((1, 3), -np.inf)),
        ("t = Transpose(x) a = Abs(t) y = ReduceMax(a, last)", np.full((3, 1), -np.inf)),
        ("y = ReduceProd(x, zero)", X.prod(0, keepdims=True)),
        ("t = Transpose(w) y = Concat<axis = 0>(x, t, x)", ONES.T),
        ("y = Softmax<axis = 0>(x)", X),
        ("y = LayerNormalization(x, one)", X),
        ("y = Pad(x, pads, one)", np.ones((2, 3))),
        ("i = Cast<to = 7>(x) y = Gather(w, i)", np.zeros((0, 3, 2))),
        ("y = CumSum(x, zero)", X),
        ("y, i = TopK<axis = 0>(x, zero)", X),
        ("y = Unique(x)", X.ravel()),
        (
            "u = Unsqueeze(x, zero) t = Transpose<perm = [1, 0, 2]>(u) y = Conv(t, kernel)",
            np.zeros((0, 2, 3)),
        ),
    ],
)
@pytest.mark.parametrize("level", LEVELS)
def test_empty_input(body, expected, level):
    weights = {"w": ONES, "one": np.float32(1), "zero": [0], "pads": [1, 0, 1, 0]}
    model = parse(
        f"(float[n, 3] x) => (float[] y) {{ {body} }}",
        18,
        kernel=np.ones((2, 1, 1), np.float32),
        last=[-1],
        **weights,
    )
    (y,) = load(model, level).run(None, {"x": X})
    assert y.shape == expected.shape
    np.testing.assert_array_equal(y, expected)


@pytest.mark.parametrize("shape", [(1 << 40, 0), (1 << 40, 1, 0)])
def test_unique_does_not_walk_an_empty_tensor(shape):
    model = parse("(float[] x) => (float[] y) { y = Unique<axis = 1>(x) }")
    (y,) = load(model).run(None, {"x": np.zeros(shape, np.float32)})
    assert y.shape == shape


def test_nor_does_a_pool_over_regions():
    model = parse(
        "(float[] x) => (float[] y) { y = MaxRoiPool<pooled_shape = [1, 1]>(x, region) }",
        region=np.float32([[0, 0, 0, 1, 1e12]]),
    )
    (y,) = load(model).run(None, {"x": np.zeros((1, 1, 1 << 40, 0), np.float32)})
    assert y.tolist() == [[[[0]]]]
