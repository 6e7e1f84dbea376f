"""Quantized products, attention, norms and the QLinear family, against onnxruntime."""

import numpy as np
import pytest

from support.helpers import f32, floats
from support.quantized import BYTES, check_onnxruntime, codes, one_node, run, scales

u8, i8 = np.uint8, np.int8


def check(op, values, *, steps=0, tolerance=1e-5, **options):
    model, inputs = one_node("com.microsoft." + op, values, **options)
    return check_onnxruntime(model, inputs, steps=steps, tolerance=tolerance)


def coded(rng, dtype, *shape):
    return [codes(rng, dtype, *shape), scales(rng), codes(rng, dtype)]


@pytest.mark.parametrize("dtype", [*BYTES, np.int16])
@pytest.mark.parametrize(("shape", "attributes"), [((), {}), ((3,), {"axis": 0})])
def test_quantize_and_dequantize(dtype, shape, attributes, rng):
    parameters = [scales(rng, *shape), codes(rng, dtype, *shape)]
    check("QuantizeLinear", [floats(rng, 3, 20), *parameters], **attributes)
    check("DequantizeLinear", [codes(rng, dtype, 3, 20), *parameters], **attributes)


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("shape", [(), (21,)])
def test_products(dtype, shape, rng):
    a, a_scale, a_zero = coded(rng, u8, 9, 40)
    b, b_scale = codes(rng, dtype, 40, 21, limit=64), scales(rng, *shape)
    b_zero, bias = codes(rng, dtype, *shape, limit=9), floats(rng, 21)
    x = floats(rng, 2, 9, 40)
    check("DynamicQuantizeMatMul", [x, b, b_scale])
    ops = check("DynamicQuantizeMatMul", [x, b, b_scale, b_zero, bias])
    assert ops == "DynamicQuantizeLinear Mul IntegerLinear"
    check("MatMulIntegerToFloat", [a, b, a_scale, b_scale], fed=(0, 1, 2))
    assert check("MatMulIntegerToFloat", [a, b, a_scale, b_scale, a_zero, b_zero, bias]) == (
        "IntegerLinear"
    )
    c = rng.integers(-999, 999, 21).astype(np.int32)
    check("QGemm", [a.T, a_scale, a_zero, b, b_scale, b_zero], transA=1, alpha=0.5)
    check("QGemm", [a, a_scale, a_zero, b.T, b_scale, b_zero, c, f32(0.5), u8(99)], transB=1)


@pytest.mark.parametrize("shape", [(), (48,)])
def test_attention(shape, rng):
    x, x_scale, x_zero = coded(rng, u8, 2, 5, 16)
    values = [
        x,
        codes(rng, i8, 16, 48, limit=64),
        floats(rng, 48),
        x_scale / 9,
        scales(rng, *shape),
    ]
    zeros = [x_zero, np.zeros(shape, i8)]
    check("QAttention", [*values, np.int32([5, 3]), *zeros], num_heads=2, tolerance=1e-4)
    past = floats(rng, 2, 2, 2, 3, 8)
    options = {"num_heads": 2, "unidirectional": 1, "outputs": 2, "fed": (0, 8)}
    check("QAttention", [*values, None, *zeros, past], tolerance=1e-4, **options)


@pytest.mark.parametrize("segments", [False, True])
def test_embed_layer_normalization(segments, rng):
    parts = [coded(rng, u8, *shape) for shape in ((30, 8), (9, 8), (2, 8), (8,), (8,))]
    if not segments:
        parts[2] = [None] * 3
    tables, table_scales, zeros = zip(*parts, strict=True)
    ids = rng.integers(0, 30, (2, 4)).astype(np.int32)
    mask = np.int32([[1, 1, 1, 0], [1, 0, 0, 0]]) if segments else None
    values = [ids, ids % 2 if segments else None, *tables, mask, *table_scales, *zeros]
    check("QEmbedLayerNormalization", values, outputs=2, tolerance=1e-4)


@pytest.mark.parametrize("dtype", BYTES)
def test_qlinear_family(dtype, rng):
    x, other = coded(rng, dtype, 2, 5, 6, 7), coded(rng, dtype, 2, 5, 6, 7)
    output = [f32(0.07), codes(rng, dtype, limit=30)]
    fine = [f32(1 / 256), dtype(np.iinfo(dtype).min)]
    for op in ("QLinearAdd", "QLinearMul"):
        check(op, [*x, *coded(rng, dtype, 6, 1), *output], steps=1)
        # onnxruntime insists on the zero points that its schema calls optional.
        absent, zero = (
            run(*one_node("com.microsoft." + op, [*x[:2], z, *other[:2], z, output[0], z]))
            for z in (None, dtype(0))
        )
        np.testing.assert_array_equal(absent[0], zero[0], strict=True)
    check("QLinearSigmoid", [*x, *fine], steps=1)
    check("QLinearLeakyRelu", [*x, *output], alpha=0.2, steps=1)
    check("QLinearConcat", [*output, *x, *other], axis=-2, fed=(2, 5), steps=1)
    check("QLinearWhere", [x[0] > 50, *x, *other, *output], fed=(0, 1), steps=1)
    for last in (0, 1):
        check("QLinearGlobalAveragePool", [*x, *output], channels_last=last, steps=1)
        window = {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "strides": [2, 1]}
        check("QLinearAveragePool", [*x, *output], channels_last=last, steps=1, **window)


@pytest.mark.parametrize("opset", [11, 13])
def test_qlinear_softmax(opset, rng):
    values = [*coded(rng, u8, 2, 5, 3), f32(1 / 256), u8(0)]
    model, inputs = one_node("com.microsoft.QLinearSoftmax", values, axis=1)
    attribute = model.graph.node[0].attribute.add(name="opset", i=opset)
    attribute.type = attribute.INT
    check_onnxruntime(model, inputs, steps=1)


def test_qlinear_reduce_mean(rng):
    """onnxruntime has the schema, but no kernel."""
    x, scale, zero = coded(rng, u8, 3, 5, 4)
    values = [x, scale, zero, f32(0.06), u8(128)]
    (y,) = run(*one_node("com.microsoft.QLinearReduceMean", values, axes=[1], keepdims=0))
    steps = ((f32(x) - zero) * scale).mean(1) / 0.06
    np.testing.assert_allclose(y, np.clip(steps + 128, 0, 255), rtol=0, atol=0.501)


@pytest.mark.parametrize("last", [0, 1])
def test_qlinear_conv(last, rng):
    values = [*coded(rng, u8, 1, 6, 6, 6), *coded(rng, u8, 9, 6, 3, 3), f32(1), u8(128)]
    check("QLinearConv", values, channels_last=last, pads=[1, 1, 0, 0])
