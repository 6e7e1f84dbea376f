"""The floating-point operators of com.microsoft, and others that the node tests barely touch."""

import numpy as np
import pytest
from onward import errors

from support.helpers import LEVELS, assert_close, check, floats, load, one_node, parse, with_domain


def i32(value):
    return np.array(value, np.int32)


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


def test_norms(rng):
    x, skip, vectors = (
        floats(rng, 2, 3, 8),
        floats(rng, 2, 3, 8),
        [floats(rng, 8) for _ in range(3)],
    )
    check(*one_node("SkipLayerNormalization", [x, skip, *vectors], ["y", "", "", "sum"]))
    check(*one_node("SkipSimplifiedLayerNormalization", [x, skip, vectors[0]], epsilon=0.1))
    check(*one_node("SimplifiedLayerNormalization", [x, vectors[0]], domain="", epsilon=0.1))
    ids, tables = i32([[1, 4, 0], [2, 0, 0]]), [floats(rng, 5, 8) for _ in range(3)]
    check(
        *one_node(
            "EmbedLayerNormalization",
            [ids, ids % 2, *tables, *vectors[:2], i32(ids > 0)],
            3,
            constants=range(2, 7),
        )
    )


@pytest.mark.parametrize(
    ("op", "biases"),
    [("Gelu", 0), ("BiasGelu", 1), ("FastGelu", 0), ("FastGelu", 1), ("QuickGelu", 0)],
)
def test_gelus(rng, op, biases):
    check(*one_node(op, [floats(rng, 3, 8), *[floats(rng, 8)] * biases]))


@pytest.mark.parametrize("flag", ["transA", "transB", "transBatchA", "transBatchB"])
def test_fused_matmul(rng, flag):
    check(
        *one_node(
            "FusedMatMul", [floats(rng, 3, 3, 3), floats(rng, 3, 3, 3)], alpha=0.5, **{flag: 1}
        )
    )


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("Relu", {}),
        ("Clip", {"activation_params": [-1.0, 2.0]}),
        ("HardSigmoid", {"activation_params": [0.3, 0.4]}),
    ],
)
def test_fused_conv(rng, name, parameters):
    inputs = [
        floats(rng, 1, 2, 5, 5),
        floats(rng, 3, 2, 3, 3),
        floats(rng, 3),
        floats(rng, 1, 3, 3, 3),
    ]
    check(*one_node("FusedConv", inputs, constants=(1, 2), activation=name, **parameters))


def test_fused_gemm(rng):
    inputs = [floats(rng, 2, 4), floats(rng, 3, 4), floats(rng, 3)]
    check(*one_node("FusedGemm", inputs, transB=1, activation="LeakyRelu", activation_alpha=0.3))


def test_fused_gemm_keeps_the_default_of_a_parameter_that_is_left_out(rng):
    a, b = floats(rng, 2, 4), floats(rng, 4, 3)
    model, fed = one_node("FusedGemm", [a, b], activation="HardSigmoid", activation_beta=0.4)
    assert_close(load(model).run(None, fed), [np.clip(a @ b / 5 + np.float32(0.4), 0, 1)])


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("iij,jk,kl->li", [(3, 3, 4), (4, 2), (2, 5)]),
        ("ab,cd->dacb", [(2, 3), (4, 5)]),
        ("Ba,aB", [(2, 3), (3, 2)]),
        ("iii->", [(3, 3, 3)]),
        ("abc,bd->d", [(2, 3, 4), (3, 5)]),
    ],
)
def test_einsum(rng, equation, shapes):
    inputs = [floats(rng, *shape) for shape in shapes]
    model, fed = one_node("Einsum", inputs, domain="", equation=equation)
    for level in LEVELS:
        assert_close(
            load(model, level).run(None, fed), [np.asarray(np.einsum(equation, *inputs))], 1e-4
        )


def test_einsum_of_many_inputs():
    """Work that grew as the cube of their number would take minutes."""
    count = 20_000
    equation = ",".join("i" * count) + "->i"
    node = f"""y = Einsum<equation = "{equation}">({",".join("x" * count)})"""
    model = parse(f"(float[3] x) => (float[] y) {{ {node} }}")
    assert_close(load(model).run(None, {"x": np.float32([-1, 0, 1])}), [np.float32([1, 0, 1])])


def test_scan_in_every_direction(rng):
    model = parse("""(float[2] s, float[2, 4] x) => (float[2] t, float[] y) {
        t, y = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
                    scan_output_axes = [-1], scan_output_directions = [1],
            body = b (float[2] a, float[2] v) => (float[2] a2, float[2] o)
                { a2 = Add(a, v) o = Mul(a2, s) }>(s, x) }""")
    check(model, {"s": floats(rng, 2), "x": floats(rng, 2, 4)})


def test_float16_runs_on_the_fused_kernels(rng):
    model = parse(
        """(float16[n, 8] x) => (float16[] y) { p = MatMul(x, w) q = Add(p, b) a = Div(q, root2)
        e = Erf(a) s = Add(e, one) m = Mul(q, s) g = Mul(m, half) t = Reshape(g, shape)
        y = LayerNormalization(t, b) }""",
        w=floats(rng, 8, 8).astype(np.float16),
        b=floats(rng, 8).astype(np.float16),
        root2=np.float16(2**0.5),
        one=np.float16(1),
        half=np.float16(0.5),
        shape=[1, -1, 8],
    )
    launched = check(model, {"x": floats(rng, 3, 8).astype(np.float16)}, 4e-3)
    assert launched == "Cast Linear LayerNormalization Cast"


def test_the_losses_of_onnxruntimes_training_package(rng):
    """Against the standard's loss, which has the classes first and a weight for each."""
    logits, labels, table = floats(rng, 5, 3), rng.integers(0, 3, 5), np.float32([1, 2, 4])

    def run(op, inputs, domain=""):
        model, fed = one_node(op, inputs, 2, domain=domain)
        return load(model).run(None, fed)

    assert_close(
        run("SparseSoftmaxCrossEntropy", [logits, labels, table[labels]]),
        run("SoftmaxCrossEntropyLoss", [logits, labels, table]),
    )
    assert_close(
        run("SoftmaxCrossEntropy", [logits, np.eye(3, dtype="f")[labels]], "com.microsoft"),
        run("SoftmaxCrossEntropyLoss", [logits, labels]),
    )


def test_scaled_sum(rng):
    a, b = floats(rng, 2, 3), floats(rng, 2, 3)
    model, fed = one_node("ScaledSum", [a, b], scale_0=2.0, scale_1=-0.5)
    assert_close(load(model).run(None, fed), [2 * a - b / 2])


@pytest.mark.parametrize("op", ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"])
def test_a_skip_norms_statistics(rng, op):
    check(*one_node(op, [floats(rng, 2, 3, 8), floats(rng, 2, 3, 8), floats(rng, 8)], 4))


def test_a_simplified_norms_inverse_deviation(rng):
    inputs = [floats(rng, 2, 3, 8), floats(rng, 8)]
    check(*one_node("SimplifiedLayerNormalization", inputs, 2, domain=""))


def test_a_file_that_onnxruntime_optimized_for_one_machine_names_the_remedy(rng):
    model, _ = one_node("ReorderInput", [floats(rng, 1, 8, 2, 2)], domain="com.microsoft.nchwc")
    with pytest.raises(errors.NotImplemented, match="Load the original model"):
        load(with_domain(model, "com.microsoft.nchwc"))
