"""Tensors with no elements, against numpy."""

import numpy as np
import pytest
from onward import errors

from support.helpers import LEVELS, f32, load, parse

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


@pytest.mark.parametrize(("op", "shape"), [("Conv", (2, 0, 3, 3)), ("ConvTranspose", (0, 2, 3, 3))])
@pytest.mark.parametrize("level", LEVELS)
def test_a_convolution_over_no_channels_gives_its_bias(op, shape, level):
    model = parse(
        f"(float[1, 0, 4, 4] x) => (float[] y) {{ y = {op}<pads = [1, 1, 1, 1]>(x, w, b) }}",
        w=np.zeros(shape, np.float32),
        b=np.float32([5, 7]),
    )
    (y,) = load(model, level).run(None, {"x": np.zeros((1, 0, 4, 4), np.float32)})
    assert y.tolist() == [[[[5] * 4] * 4, [[7] * 4] * 4]]


def test_a_convolution_over_no_channels_does_not_walk_its_padding():
    model = parse(
        """(float[1, 0, 1, 1, 1] x) => (float[] y) { y = Conv<auto_pad = "SAME_UPPER",
             dilations = [16777216, 16777216, 1]>(x, w, b) }""",
        w=np.zeros((1, 0, 2, 2, 1), np.float32),
        b=np.float32([5]),
    )
    (y,) = load(model).run(None, {"x": np.zeros((1, 0, 1, 1, 1), np.float32)})
    assert y.tolist() == [[[[[5]]]]]


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize("channels", [(0, 1), (1, 0)])
def test_empty_weights_may_not_claim_a_vast_kernel(op, channels):
    inputs = channels[op == "Conv"]
    model = parse(
        f"""(float[1, {inputs}, 4] x, float[] w) => (float[] y) {{
              y = {op}<auto_pad = "SAME_UPPER">(x, w) }}"""
    )
    feeds = {"x": np.zeros((1, inputs, 4)), "w": np.zeros((*channels, 1 << 30))}
    with pytest.raises(errors.Error, match="empty weights may have a kernel of at most 65536"):
        load(model).run(None, {name: f32(x) for name, x in feeds.items()})


@pytest.mark.parametrize("shape", [(1 << 40, 0), (1 << 40, 1, 0), (0, 1 << 40)])
def test_unique_does_not_walk_an_empty_tensor(shape):
    model = parse("(float[] x) => (float[] y) { y = Unique<axis = 1>(x) }")
    (y,) = load(model).run(None, {"x": np.zeros(shape, np.float32)})
    assert y.shape == (shape[0], min(shape[1], 1), *shape[2:])


def test_empty_slices_are_all_equal():
    model = parse(
        """(float[] x) => (float[] y, int64[] first, int64[] inverse, int64[] counts) {
             y, first, inverse, counts = Unique<axis = 0>(x) }"""
    )
    for count in (0, 3):
        x = np.zeros((count, 0), np.float32)
        expected = np.unique(x, True, True, True, axis=0)
        for actual, each in zip(load(model).run(None, {"x": x}), expected, strict=True):
            np.testing.assert_array_equal(actual, each, strict=True)
    with pytest.raises(errors.Fail, match="out of memory"):
        load(model, memory_limit=1 << 30).run(None, {"x": np.zeros((1 << 40, 0), np.float32)})


def test_a_pool_over_regions_does_not_walk_an_empty_tensor():
    model = parse(
        "(float[] x) => (float[] y) { y = MaxRoiPool<pooled_shape = [1, 1]>(x, region) }",
        region=np.float32([[0, 0, 0, 1, 1e12]]),
    )
    (y,) = load(model).run(None, {"x": np.zeros((1, 1, 1 << 40, 0), np.float32)})
    assert y.tolist() == [[[[0]]]]
