"""Our kernels for tensor cores, at the sizes where they change their ways."""

import ml_dtypes
import numpy as np
import pytest
from on_device import STRICT, load_on_device, only_on_cuda, trace_of, workers
from onward import SessionOptions, genai, training

from models import llama
from operators.quantized.test_block_quantization import codes, n_bits
from support import small_language_models as small
from support.helpers import assert_close, floats, load, one_node, parse

pytestmark = [only_on_cuda, pytest.mark.full]

TOLERANCES = {np.float16: 3e-3, ml_dtypes.bfloat16: 2e-2}
in_16_bits = pytest.mark.parametrize("dtype", TOLERANCES)
HEADS = [(20, 12), (40, 24), (64, 64), (80, 112), (128, 128)]
"""Each is the depth of the keys, and of the values."""


def attention_operands(rng, dtype, queries, keys, depths, mask):
    """The mask hides the last third of the keys from the second entry of the batch."""
    shapes = [(queries, depths[0]), (keys, depths[0]), (keys, depths[1])]
    operands = [floats(rng, 2, 3, *shape) for shape in shapes]
    bias = floats(rng, 2, 1, queries if mask == "full" else 1, keys) * bool(mask)
    bias[1, ..., keys * 2 // 3 :] = -np.inf if mask else 0
    return [each.astype(dtype) for each in (*operands, bias)]


def softmax_weights(q, k, bias):
    scores = q @ k.swapaxes(2, 3) / q.shape[3] ** 0.5 + bias
    powers = np.exp(scores - scores.max(3, keepdims=True))
    return powers / powers.sum(3, keepdims=True)


@in_16_bits
@pytest.mark.parametrize("depths", [*HEADS, (256, 136)])
def test_attention(depths, dtype, rng):
    for queries, keys, mask in ((5, 3, None), (130, 200, "full"), (197, 131, "keys")):
        operands = attention_operands(rng, dtype, queries, keys, depths, mask)
        q, k, v, bias = (each.astype(float) for each in operands)
        operands[3] = np.broadcast_to(operands[3], (2, 1, queries, keys)).copy()
        model, inputs = one_node("Attention", operands[: 4 if mask else 3], domain="")
        model.opset_import[0].version = 23
        (y,) = load_on_device(model).run(None, inputs)
        assert_close([y.astype(float)], [softmax_weights(q, k, bias) @ v], TOLERANCES[dtype])


@pytest.mark.parametrize("depth", [32, 96, 256])
def test_prompts_over_a_paged_cache(depth, rng, tmp_path):
    """The second prompt starts with the first, which is cached by then."""
    sizes = llama.Llama(4 * depth, 1, 4, 2, 64, small.VOCABULARY, context=400)
    llama.write_onnx(sizes, "fp32", tmp_path, rng, np.float16)
    tokens, logits = rng.integers(3, small.VOCABULARY, 150).tolist(), []
    for options in (STRICT, {}):
        model = genai.Model(tmp_path, **options)
        for prompts in ([tokens[:45]], [tokens, tokens[-3:]]):
            generator = small.engine(model)
            generator.append(prompts)
            logits.append(generator.logits(1))
    assert_close(logits[:2], logits[2:], 1e-2)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp16", 3e-3), ("bf16", 2e-2)])
@pytest.mark.parametrize("depths", HEADS)
def test_attentions_gradient(depths, precision, tolerance, rng, tmp_path):
    dtype = np.float16 if precision == "fp16" else ml_dtypes.bfloat16
    graph = """(float[2, 1, ?, ?] bias, float[2, 3, ?, ?] dy) => (float loss) {
        kt = Transpose<perm = [0, 1, 3, 2]>(k) raw = MatMul(q, kt) scaled = Mul(raw, scale)
        scores = Add(scaled, bias) weights = Softmax(scores) y = MatMul(weights, v)
        terms = Mul(y, dy) loss = ReduceSum<keepdims = 0>(terms) }"""
    options = SessionOptions(enable_profiling=True, profile_file_prefix=str(tmp_path / "step"))
    for queries, keys, mask in ((70, 136, "full"), (131, 67, "keys")):
        operands = attention_operands(rng, dtype, queries, keys, depths, mask)
        q, k, v, bias = (each.astype(np.float32) for each in operands)
        dy = floats(rng, 2, 3, queries, depths[1])
        model = parse(graph, q=q, k=k, v=v, scale=np.float32(depths[0] ** -0.5))
        keywords = STRICT | {"options": options, "precision": precision, "loss_scale": 1.0}
        trainer = training.Trainer(model, "loss", trainable=[*"qkv"], **keywords)
        found = trainer.gradients({"bias": bias, "dy": dy})
        trainer.train_step({"bias": bias, "dy": dy})
        assert "AttentionGradient" in [node["op_name"] for node in trace_of(trainer)]

        weights, slopes = softmax_weights(q, k, bias), dy @ v.swapaxes(2, 3)
        slopes = weights * (slopes - (weights * slopes).sum(3, keepdims=True)) / depths[0] ** 0.5
        expected = [slopes @ k, slopes.swapaxes(2, 3) @ q, weights.swapaxes(2, 3) @ dy]
        assert_close([found[name] for name in "qkv"], expected, tolerance)


@in_16_bits
@pytest.mark.parametrize(
    ("bits", "block", "zeros"), [(4, 32, None), (4, 128, "packed"), (8, 16, "packed")]
)
def test_a_few_rows_times_codes(bits, block, zeros, dtype, rng):
    """Each batch has two entries."""
    for rows in (1, 2, 3, 5, 11, 19):
        model, inputs = n_bits(rng, rows, bits, block, zeros, k=2208, n=37, dtype=dtype)
        session = load_on_device(model)
        own, expected = (each.run(None, inputs)[0].astype(float) for each in (session, load(model)))
        assert_close([own], [expected], TOLERANCES[dtype])
        assert workers(session, inputs) == ["tensor_codes"]


@pytest.mark.parametrize("rows", [1, 20, 100])
def test_a_gated_mlp_is_one_node(rows, rng):
    sizes = "<K = 96, N = 40, block_size = 32>"
    graph = f"""(float16[n, 96] x) => (float16[n, 40] y) {{
        g = com.microsoft.MatMulNBits{sizes}(x, codes0, scales0, zeros0)
        u = com.microsoft.MatMulNBits{sizes}(x, codes1, scales1, zeros1)
        s = Sigmoid(g) silu = Mul(g, s) y = Mul(silu, u) }}"""
    weights = {}
    for i in range(2):
        weights |= {f"codes{i}": codes(rng, 40, 3, 16), f"zeros{i}": codes(rng, 40, 2)}
        weights[f"scales{i}"] = (floats(rng, 40, 3) / 50).astype(np.float16)
    model, inputs = parse(graph, **weights), {"x": floats(rng, rows, 96).astype(np.float16)}
    model.opset_import.add(domain="com.microsoft", version=1)
    session = load_on_device(model)
    assert_close(session.run(None, inputs), load(model).run(None, inputs), 3e-3)
    (work,) = workers(session, inputs)
    assert (work == "tensor_codes") == (rows < 100)


@pytest.mark.parametrize(
    ("image", "filters", "attributes"),
    [
        ((3, 30, 23), (7, 7), {"strides": [2, 2], "pads": [3, 3, 3, 3]}),
        ((3, 33, 32), (16, 16), {"strides": [16, 16]}),
        ((1, 100), (10,), {"strides": [5]}),
        ((4, 12, 13), (3, 1), {"strides": [2, 3], "dilations": [2, 1], "pads": [0, 0, 1, 0]}),
        ((2, 5, 6, 7), (3, 3, 3), {"strides": [1, 2, 2], "pads": [1] * 6}),
    ],
)
def test_a_convolution_of_few_channels_is_folded(image, filters, attributes, rng):
    operands = [floats(rng, 2, *image), floats(rng, 16, image[0], *filters), floats(rng, 16)]
    operands = [each.astype(np.float16) for each in operands]
    model, inputs = one_node("Conv", operands, 1, [1, 2], "", **attributes)
    session = load_on_device(model)
    assert_close(session.run(None, inputs), load(model).run(None, inputs), 3e-3)
    assert "fold_pixels, cuDNN" in workers(session, inputs)
