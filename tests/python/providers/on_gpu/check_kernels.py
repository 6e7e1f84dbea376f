"""Kernels and libraries at the sizes where they change their ways, beside onnxruntime."""

import numpy as np
import pytest
from on_device import STRICT, load_on_device, only_on_cuda, traced, workers
from onward import genai

from models import llama
from operators.attention.test_causal_attention import CASES, causal_case
from operators.quantized.test_block_quantization import n_bits
from support import small_language_models as small
from support.helpers import assert_close, f32, floats, one_node, parse, run_onnxruntime


def agrees(model, inputs, tolerance=1e-5):
    """Compare with onnxruntime, and return the libraries and kernels that did the work."""
    session = load_on_device(model)
    assert_close(session.run(None, inputs), run_onnxruntime(model, inputs), tolerance)
    return workers(session, inputs)


def standard(op, inputs, outputs=1, constants=(), **attributes):
    return one_node(op, inputs, outputs, constants, domain="", **attributes)


def halves(rng, *shape, scale=1.0):
    return (scale * floats(rng, *shape)).astype(np.float16)


@pytest.mark.parametrize(("count", "k"), [(1, 1), (7, 7), (300, 1), (9000, 130)])
def test_top_k_breaks_ties_by_index(count, k, rng):
    x = rng.integers(0, 50, (3, count, 2)).astype(np.float32)
    for largest in (0, 1):
        agrees(*standard("TopK", [x, np.array([k])], 2, [1], axis=1, largest=largest))


@pytest.mark.parametrize("rows", [1, 3, 500])
def test_a_scatter_adds_in_the_order_of_its_updates(rows, rng):
    inputs = [floats(rng, rows, 5), rng.integers(0, rows, (300, 1)), floats(rng, 300, 5)]
    agrees(*standard("ScatterND", inputs, reduction="add"), tolerance=0)


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_grid_sample(padding, rng):
    inputs = [floats(rng, 2, 3, 9, 7), floats(rng, 2, 11, 5, 2)]
    for corners in (0, 1):
        agrees(*standard("GridSample", inputs, padding_mode=padding, align_corners=corners))


@pytest.mark.parametrize("is_centred", [0, 1])
def test_non_max_suppression(is_centred, rng):
    boxes, scores = rng.random((2, 700, 4), np.float32), rng.random((2, 3, 700), np.float32)
    for most, least_score in ((40, 0.5), (1000, 0.97), (5, 2)):
        inputs = [boxes, scores, np.array([most]), f32([0.3]), f32([least_score])]
        model, feeds = standard(
            "NonMaxSuppression", inputs, 1, [2, 3, 4], center_point_box=is_centred
        )
        assert_close(load_on_device(model).run(None, feeds), run_onnxruntime(model, feeds))


@only_on_cuda
@pytest.mark.parametrize(
    ("bits", "block", "zeros", "dtype"),
    [(4, 32, None, np.float16), (4, 128, "packed", np.float16), (8, 32, "packed", np.float32)],
)
def test_a_few_rows_are_multiplied_from_the_codes(bits, block, zeros, dtype, rng):
    for rows in (1, 3, 9):
        model, inputs = n_bits(rng, rows, bits, block, zeros, k=2176, n=37, dtype=dtype)
        if rows == 1:
            inputs["x0"] = inputs["x0"][:1]
        (work,) = agrees(model, inputs, 2e-5 if dtype == np.float32 else 3e-3)
        in_float32 = "few_rows" if rows < 9 else "wide_dequantize_blocks, cuBLASLt"
        assert work.startswith(in_float32 if dtype == np.float32 else "tensor_codes")


def test_decoding_with_the_heads_and_the_width_of_a_real_model(rng, tmp_path):
    sizes = llama.Llama(1024, 1, 8, 2, 64, small.VOCABULARY, context=400)
    llama.write_onnx(sizes, "int4", tmp_path, rng, np.float16)
    small.set_accuracy_level(tmp_path, 0)
    logits = []
    for options in (STRICT, {}):
        generator = small.engine(genai.Model(tmp_path, **options))
        for tokens in (list(range(3, 36)), [7], [9, 11]):
            generator.append([tokens])
            logits.append(generator.logits(1))
    assert_close(logits[:3], logits[3:], 1e-2)


def test_several_prompts_in_one_step(rng, tmp_path):
    """The start of the longest is cached already."""
    llama.write_onnx(small.LLAMA, "fp32", tmp_path, rng, np.float16)
    tokens = rng.integers(3, small.VOCABULARY, 150).tolist()
    logits = []
    for options in (STRICT, {}):
        model = genai.Model(tmp_path, **options)
        for prompts in ([tokens[:45]], [tokens[60:80], tokens[:120], tokens[-3:]]):
            generator = small.engine(model)
            generator.append(prompts)
            logits.append(generator.logits(1))
    assert_close(logits[:2], logits[2:], 1e-2)


@only_on_cuda
@pytest.mark.parametrize("types", [(np.uint8, np.int8), (np.int8, np.int8), (np.uint8, np.uint8)])
def test_int8_products_are_the_librarys_and_exact(types, rng):
    a, b, a_zero, b_zero = (
        rng.integers(0, 256, shape).astype(types[i % 2])
        for i, shape in enumerate([(2, 9, 64), (64, 24), (), (24,)])
    )
    session = load_on_device(
        (case := standard("MatMulInteger", [a, b, a_zero, b_zero], 1, [1, 3]))[0]
    )
    assert_close(session.run(None, case[1]), [(np.int32(a) - a_zero) @ (np.int32(b) - b_zero)])
    assert "cuBLASLt" in workers(session, case[1])


@only_on_cuda
@pytest.mark.parametrize(("batch", "length"), [(2, 64), (3, 19)])
def test_a_transformers_layer_in_float16(batch, length, rng):
    graph = """(float16[n, s, 64] x, float16[n, 1, 1, s] mask) => (float16[n, s, 64] y) {
        p = MatMul(x, w) q = Add(p, bias) heads = Reshape(q, split)
        h = Transpose<perm = [0, 2, 1, 3]>(heads) t = Transpose<perm = [0, 2, 3, 1]>(heads)
        raw = MatMul(h, t) scaled = Mul(raw, quarter) scores = Add(scaled, mask)
        weights = Softmax(scores) mixed = MatMul(weights, h)
        back = Transpose<perm = [0, 2, 1, 3]>(mixed) a = Reshape(back, joined)
        r = Add(a, x) n = LayerNormalization(r, scale, bias)
        m = MatMul(n, w) b = Add(m, bias) g = Gelu<approximate = "tanh">(b) y = Add(g, r) }"""
    weights = {"w": halves(rng, 64, 64, scale=0.1), "bias": halves(rng, 64)}
    weights |= {"scale": halves(rng, 64), "quarter": np.float16(0.25)}
    model = parse(graph, 20, **weights, split=[0, 0, 4, 16], joined=[0, 0, 64])
    inputs = {"x": halves(rng, batch, length, 64), "mask": halves(rng, batch, 1, 1, length)}
    assert agrees(model, inputs, 1e-2) == [
        "cuBLASLt",
        "attention",
        "wide_norm",
        "cuBLASLt",
        "wide_chain",
    ]


@only_on_cuda
@pytest.mark.parametrize(("lengths", "settings"), CASES)
def test_causal_attention_in_float16(lengths, settings, rng):
    model, inputs, expected = causal_case(rng, lengths, settings, np.float16)
    assert_close(load_on_device(model).run(None, inputs), expected, 3e-3)


@only_on_cuda
def test_a_residual_network_in_float16_stays_channels_last(rng):
    graph = """(float16[n, 8, 12, 12] x) => (float16[n, 16] y) {
        a = Conv<pads = [1, 1, 1, 1]>(x, first, bias) r = Relu(a)
        p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r)
        b = Conv<pads = [1, 1, 1, 1]>(p, second, bias) s = Add(b, p) t = Relu(s)
        g = GlobalAveragePool(t) y = Flatten(g) }"""
    filters = {"first": halves(rng, 16, 8, 3, 3), "second": halves(rng, 16, 16, 3, 3, scale=0.1)}
    model, inputs = parse(graph, **filters, bias=halves(rng, 16)), {"x": halves(rng, 2, 8, 12, 12)}
    assert agrees(model, inputs, 5e-3).count("cuDNN") == 2
    operators = [node["op_name"] for node in traced(load_on_device(model), inputs)]
    assert operators == ["Transpose", "Conv", "MaxPool", "Conv", "ReduceMean"]
