"""Each rewrite fires where it should, and the result is still onnxruntime's."""

import numpy as np
import pytest

from support.helpers import check, f32, floats, parse

SCALARS = {
    "half": f32(0.5),
    "one": f32(1),
    "two": f32(2),
    "three": f32(3),
    "six": f32(6),
    "zero": f32(0),
    "eps": f32(1e-5),
    "root2": f32(2**0.5),
    "cubic": f32(0.044715),
    "root2pi": f32(0.7978846),
    "lowest": np.finfo(np.float32).min,
}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("a = Cast<to = 11>(x) b = Cast<to = 1>(a) y = Neg(b)", "Neg"),
        ("a = Transpose<perm = [1, 2, 0]>(x) b = Transpose<perm = [2, 0, 1]>(a) y = Neg(b)", "Neg"),
        ("s = Shape(x) a = Expand(x, s) y = Neg(a)", "Neg"),
        ("s = Shape(x) a = Expand(two, s) y = Add(x, a)", "Add"),
        ("s = Shape(x) a = Flatten(x) b = Reshape(a, s) y = Mul(b, one)", ""),
        ("a = Softmax(x) b = Softmax(x) dead = Sin(x) y = Add(a, b)", "Softmax Add"),
        ("a = Add(two, three) b = Sqrt(a) y = Mul(x, b)", "Mul"),
        (
            "c = Less(one, two) y = If(c) <then_branch = t () => (float[] p) { p = Abs(x) },"
            " else_branch = e () => (float[] q) { q = Neg(x) }>",
            "Abs",
        ),
        ("a = Div(x, root2) e = Erf(a) p = Add(e, one) m = Mul(x, p) y = Mul(m, half)", "Gelu"),
        ("h = Mul(half, x) a = Div(x, root2) e = Erf(a) p = Add(one, e) y = Mul(p, h)", "Gelu"),
        (
            "h = Mul(x, half) c = Pow(x, three) k = Mul(c, cubic) s = Add(x, k) i = Mul(s, root2pi)"
            " t = Tanh(i) p = Add(t, one) y = Mul(h, p)",
            "Gelu",
        ),
        ("a = Add(x, three) c = Clip(a, zero, six) m = Mul(x, c) y = Div(m, six)", "HardSwish"),
        (
            "m = ReduceMean<axes = [-1]>(x) d = Sub(x, m) p = Pow(d, two)"
            " v = ReduceMean<axes = [2]>(p) e = Add(v, eps) s = Sqrt(e) n = Div(d, s)"
            " g = Mul(n, w) y = Add(g, b)",
            "LayerNormalization",
        ),
        (
            "p = Pow(x, two) v = ReduceMean<axes = [-1]>(p) e = Add(v, eps) s = Sqrt(e)"
            " r = Div(one, s) n = Mul(x, r) y = Mul(w, n)",
            "RMSNormalization",
        ),
        ("p = MatMul(x, matrix) q = Add(b, p) r = Mul(q, w) s = Add(r, x) y = Relu(s)", "Linear"),
    ],
)
def test_small_patterns(rng, body, expected):
    weights = {"w": floats(rng, 8), "b": floats(rng, 8), "matrix": floats(rng, 8, 8)}
    weights = {name: value for name, value in weights.items() if f"{name} = " not in body}
    model = parse(f"(float[n, m, 8] x) => (float[] y) {{ {body} }}", **SCALARS, **weights)
    assert check(model, {"x": floats(rng, 2, 3, 8)}) == expected


@pytest.mark.parametrize("op", ["Div", "Mod"])
def test_a_zero_that_is_expanded_to_nothing_divides_nothing(op):
    model = parse(
        f"(int64[1] n) => (int64[] y) {{ e = Expand(n, n) y = {op}(six, e) }}", six=np.int64(6)
    )
    check(model, {"n": np.int64([0])})


def batch_norm(rng, channels):
    names = ("gamma", "beta", "mean")
    return {name: floats(rng, channels) for name in names} | {
        "variance": np.abs(floats(rng, channels)) + 0.1
    }


def test_a_residual_network_stays_channels_last(rng):
    model = parse(
        """(float[n, 3, h, w] x) => (float[] y) {
        p = Pad(x, pads)
        a = Conv<strides = [2, 2]>(p, stem)
        b = BatchNormalization(a, gamma, beta, mean, variance)
        c = Relu(b)
        d = MaxPool<kernel_shape = [2, 2], ceil_mode = 1>(c)
        e = Conv<group = 8, pads = [1, 1, 1, 1]>(d, depthwise)
        f = Clip(e, zero, six)
        g = Conv(f, pointwise, beta)
        i = Add(g, d)
        j = Relu(i)
        k = Concat<axis = 1>(j, d)
        pooled = GlobalAveragePool(k)
        flat = Flatten(pooled)
        y = Gemm<transB = 1>(flat, head, head_bias) }""",
        pads=[0, 0, 1, 1, 0, 0, 2, 1],
        stem=floats(rng, 8, 3, 3, 3),
        depthwise=floats(rng, 8, 1, 3, 3),
        pointwise=floats(rng, 8, 8, 1, 1),
        head=floats(rng, 5, 16),
        head_bias=floats(rng, 5),
        **batch_norm(rng, 8),
        **SCALARS,
    )
    assert check(model, {"x": floats(rng, 2, 3, 17, 12)}) == (
        "Transpose Conv MaxPool Separable Concat ReduceMean Transpose Linear"
    )


def test_a_transpose_that_proves_a_rank_is_kept(rng):
    model = parse("""(float[] x) => (float[] y) {
        t = Transpose<perm = [0, 1, 2]>(x) y = Softmax<axis = 2>(t) }""")
    assert check(model, {"x": floats(rng, 2, 3, 4)}) == "Transpose Softmax"


def test_batch_norm_folds_into_gemm(rng):
    model = parse(
        """(float[n, 4] x) => (float[] y) { a = Gemm<transB = 1>(x, w, beta)
        b = BatchNormalization(a, gamma, beta, mean, variance) y = Sigmoid(b) }""",
        w=floats(rng, 6, 4),
        **batch_norm(rng, 6),
    )
    assert check(model, {"x": floats(rng, 3, 4)}) == "Linear"


def test_a_value_with_a_second_reader_is_not_fused_away(rng):
    model = parse(
        "(float[n, 4] x) => (float[] y, float[] a) { a = MatMul(x, w) y = Relu(a) }",
        w=floats(rng, 4, 4),
    )
    assert check(model, {"x": floats(rng, 3, 4)}) == "Linear Relu"


def test_reading_a_shape_does_not_stop_or_repeat_a_fusion(rng):
    model = parse(
        """(float[1, 2, h, w] x) => (float[] y, int64[] s) {
        a = Conv(x, kernel) s = Shape(a) y = Relu(a) }""",
        kernel=floats(rng, 4, 2, 3, 3),
    )
    assert check(model, {"x": floats(rng, 1, 2, 5, 6)}) == "Transpose Conv Transpose"


@pytest.mark.parametrize(
    ("scores", "before"),
    [
        ("p = MatMul(q, k) s = Div(p, two) m = Add(s, bias) w = Softmax(m)", ""),
        (
            "a = Mul(q, half) b = Mul(k, half) p = MatMul(a, b) m = Add(bias, p) t = Softmax(m)"
            " n = IsNaN(t) w = Where(n, zero, t)",
            "",
        ),
        ("p = MatMul(q, k) m = Where(keep, p, lowest) w = Softmax<axis = 3>(m)", "Where "),
        (
            "p = MatMul(q, k) c = Where(keep, p, lowest) m = Add(c, bias) w = Softmax(m)",
            "Where FusedChain ",
        ),
    ],
)
def test_attention(rng, scores, before):
    model = parse(
        f"""(float[n, t, 2, 4] x, float[n, 1, 1, t] bias, bool[t, t] keep) => (float[] y) {{
        q = Transpose<perm = [0, 2, 1, 3]>(x)  k = Transpose<perm = [0, 2, 3, 1]>(x)
        {scores}
        o = MatMul(w, q)  y = Transpose<perm = [0, 2, 1, 3]>(o) }}""",
        **SCALARS,
    )
    bias = floats(rng, 3, 1, 1, 5)
    bias[1, ..., 3:] = -np.inf
    bias[2] = -np.inf if "IsNaN" in scores else -1e4
    inputs = {"x": floats(rng, 3, 5, 2, 4), "bias": bias, "keep": np.tri(5, dtype=bool)}
    assert check(model, inputs, 1e-3) == before + "Attention"


# This is how PyTorch's exporter swaps the last two axes of attention's keys.
KEYS_BETWEEN_VIEWS = """lead = Shape<end = 2>(h) length = Shape<start = 2, end = 3>(h)
    flat = Concat<axis = 0>(rest, length, four) back = Concat<axis = 0>(lead, four, length)
    merged = Reshape(h, flat) swapped = Transpose<perm = [0, 2, 1]>(merged)
    k = Reshape(swapped, back)"""


@pytest.mark.parametrize("heads", ["2", "m"])
def test_attention_reads_exported_keys_in_place(rng, heads):
    model = parse(
        f"""(float[n, t, {heads}, 4] x) => (float[] y) {{
        h = Transpose<perm = [0, 2, 1, 3]>(x) {KEYS_BETWEEN_VIEWS}
        s = MatMul(h, k) w = Softmax(s) y = MatMul(w, h) }}""",
        rest=[-1],
        four=[4],
    )
    assert check(model, {"x": floats(rng, 3, 5, 2, 4)}) == "Attention"


@pytest.mark.parametrize(
    ("heads", "sizes"), [("2", (3, 2, 5)), ("2", (0, 2, 5)), ("m", (3, 2, 5)), ("m", (0, 0, 5))]
)
def test_a_transpose_between_views_keeps_its_shape(rng, heads, sizes):
    graph = f"(float[n, {heads}, t, 4] h) => (float[] y) {{ {KEYS_BETWEEN_VIEWS} y = Neg(k) }}"
    model, inputs = parse(graph, rest=[-1], four=[4]), {"h": floats(rng, *sizes, 4)}
    launches = check(model, inputs)
    if heads == "2" and all(sizes):
        assert launches == "Transpose Neg"
