"""Small models that other runtimes have got wrong."""

import numpy as np
import pytest

from onnx import helper
from support.helpers import LEVELS, f32, load, parse

CASES = {
    "a rewrite assumes an attribute": (
        "(float[2, 2] x) => (float[] y)"
        "{ t = Transpose<perm = [0, 1]>(x) p = MatMul(t, eye) y = Add(p, bias) }",
        {"eye": f32(np.eye(2)), "bias": f32([10, 20])},
        f32([[1, 2], [3, 4]]),
        f32([[11, 22], [13, 24]]),
    ),
    "folding changes what padding means": (
        "(float[1, 1, 2, 2] x) => (float[] y)"
        "{ p = Pad(x, pads) y = MaxPool<kernel_shape = [2, 2]>(p) }",
        {"pads": [0, 0, 1, 1, 0, 0, 1, 1]},
        f32([[[[-1, -2], [-3, -4]]]]),
        f32([[[[0, 0, 0], [0, -1, 0], [0, 0, 0]]]]),
    ),
    "a lossy cast to an integer is dropped": (
        "(float[3] x) => (bool[] y) { i = Cast<to = 6>(x) y = Cast<to = 9>(i) }",
        {},
        f32([-0.2, 0, 0.2]),
        np.zeros(3, bool),
    ),
    "a lossy cast to float16 is dropped": (
        "(float[2] x) => (float[] y) { h = Cast<to = 10>(x) y = Cast<to = 1>(h) }",
        {},
        f32([1e-12, 123456.7]),
        f32([0, np.inf]),
    ),
    "merging loses an attribute": (
        "(float[n, 8, 2] x) => (float[] y)"
        "{ a = Reshape(x, first) y = Reshape<allowzero = 1>(a, second) }",
        {"first": [4, 2, -1], "second": [0, 0, 4]},
        f32(np.zeros((0, 8, 2))),
        f32(np.zeros((0, 0, 4))),
    ),
    "a look-alike is fused": (
        """(float[2, 2] x) => (float[] y) {
        m = ReduceMean<axes = [-1], keepdims = 0>(x) d = Sub(x, m) p = Pow(d, two)
        v = ReduceMean<axes = [-1], keepdims = 0>(p) e = Add(v, eps) s = Sqrt(e) n = Div(d, s)
        y = Mul(n, ones) }""",
        {"two": f32(2), "eps": f32(1e-5), "ones": f32([1, 1])},
        f32([[1, 3], [5, 11]]),
        f32([[-0.27735, -1.66667], [0.83205, 1]]),
    ),
    "a one-element constant adds a rank": (
        "(float x) => (float[] y) { p = Mul(x, two) y = MatMul(p, w) }",
        {"two": f32([2]), "w": f32([[1, 2, 3]])},
        f32(3),
        f32([6, 12, 18]),
    ),
    "a fusion lacks a type": (
        "(double[3] x) => (double[] y) { r = Relu(x) y = Clip(r, low, high) }",
        {"low": -1.0, "high": 1.0},
        np.array([-2, 0.5, 3]),
        np.array([0, 0.5, 1]),
    ),
    "variance by cancellation": (
        "(float[1, 4] x) => (float[] y) { y = LayerNormalization(x, ones) }",
        {"ones": f32([1, 1, 1, 1])},
        f32([[40000, 40001, 40002, 40003]]),
        f32([[-1.34164, -0.44721, 0.44721, 1.34164]]),
    ),
    "rounding at a tie": (
        "(float[1, 1, 1, 20] x) => (float[] y)"
        '{ y = Resize<nearest_mode = "round_prefer_ceil">(x, , , sizes) }',
        {"sizes": [1, 1, 1, 6]},
        f32([[[range(20)]]]),
        f32([[[[1, 5, 8, 11, 15, 18]]]]),
    ),
    "a reused buffer escapes": (
        """(int64 x) => (int64[] y) { y = Loop(x, "") <body = b (int64 i, bool c) =>
        (bool c2, int64 s) { c2 = Identity(c) s = Identity(i) }> }""",
        {},
        np.array(3),
        np.array([0, 1, 2]),
    ),
    "an old opset means something else": (
        "(float[1, 2, 2] x) => (float[] y) { y = Softmax<axis = 1>(x) }",
        {"opset": 11},
        f32(np.zeros((1, 2, 2))),
        f32(np.full((1, 2, 2), 0.25)),
    ),
    "a bias broadcasts the first key of a cache": (
        """(float[1, 1, 3, 2] x) => (float[] y) {
        k = Slice(x, zero, one, two) v = Slice(x, zero, two, two)
        t = Transpose<perm = [0, 1, 3, 2]>(k) s = MatMul(x, t) u = Add(s, bias) p = Softmax(u)
        y = MatMul(p, v) }""",
        {"zero": [0], "one": [1], "two": [2], "bias": f32([0, 0])},
        f32([[[[1, 0], [3, 2], [0, 1]]]]),
        f32([[[[2, 1], [2, 1], [2, 1]]]]),
    ),
    "a pool of codes misses the image": (
        """(uint8[1, 2, 2] x) => (float[] y) {
        d = DequantizeLinear(x, scale) t = Transpose<perm = [0, 2, 1]>(d)
        y = MaxPool<kernel_shape = [1], pads = [1, 0]>(t) }""",
        {"scale": f32(2)},
        np.array([[[1, 2], [3, 4]]], np.uint8),
        f32([[[-np.inf, 2, 6], [-np.inf, 4, 8]]]),
    ),
    "the sum for a mean of int32 overflows": (
        "(int32[4] x) => (int32[] y) { y = ReduceMean(x) }",
        {},
        np.full(4, 2_000_000_000, np.int32),
        np.array([2_000_000_000], np.int32),
    ),
    "int64 is narrowed": (
        "(int64[2] x) => (int64[] y) { y = Div(x, eleven) }",
        {"eleven": 11},
        np.array([2147483647, 2**40]),
        np.array([195225786, 99955602525]),
    ),
}


@pytest.mark.parametrize("level", LEVELS, ids=["plain", "optimized"])
@pytest.mark.parametrize("form", ["as it is", "every value an output", "input a constant"])
@pytest.mark.parametrize("name", CASES)
def test_edge_case(name, form, level):
    graph, weights, x, expected = CASES[name]
    if form == "input a constant":
        model, inputs = parse(graph, **weights, x=x), {}
        del model.graph.input[:]
    else:
        model, inputs = parse(graph, **weights), {"x": x}
    if form == "every value an output":
        names = [output for node in model.graph.node for output in node.output if output != "y"]
        model.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    y = load(model, level).run(None, inputs)[0]
    assert (y.dtype, y.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(y, expected, rtol=0, atol=1e-5 if y.dtype.kind == "f" else 0)
