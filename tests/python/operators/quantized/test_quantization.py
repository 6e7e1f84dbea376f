"""The standard quantized operators, against onnxruntime, onnx.reference and numpy."""

import itertools

import ml_dtypes
import numpy as np
import onward
import pytest

from onnx import TensorProto, helper
from support.helpers import assert_close, f32, floats, load, parse, run_onnxruntime
from support.quantized import (
    BYTES,
    assert_gives,
    check_onnxruntime,
    check_reference,
    codes,
    model_of,
    one_node,
    run,
    scales,
)

INTEGER_CODES = [*BYTES, np.uint16, np.int16]
INTEGER_CODES += [getattr(ml_dtypes, name) for name in ("int4", "uint4", "int2", "uint2")]
FLOAT_CODES = [
    getattr(ml_dtypes, "float" + name)
    for name in [
        "8_e4m3fn",
        "8_e4m3fnuz",
        "8_e5m2",
        "8_e5m2fnuz",
        "6_e2m3fn",
        "6_e3m2fn",
        "4_e2m1fn",
    ]
]
GRANULARITIES = [
    ((), {}),
    ((1,), {}),
    ((3,), {"axis": 0}),
    ((7,), {}),
    ((37,), {"axis": -1}),
    ((3, 3, 37), {"axis": 1, "block_size": 3}),
    ((3, 7, 3), {"axis": 2, "block_size": 16}),
    ((3, 7, 37), {"axis": 2, "block_size": 1}),
    ((1, 7, 37), {"axis": 0, "block_size": 8}),
]
PAIRS = list(itertools.product(BYTES, BYTES))
u8 = np.uint8


@pytest.mark.parametrize("dtype", INTEGER_CODES + FLOAT_CODES)
def test_quantize_and_dequantize(dtype, rng):
    for shape, attributes in GRANULARITIES:
        zero = np.asarray(rng.integers(0, 2, shape) * (dtype in INTEGER_CODES)).astype(dtype)
        parameters = [scales(rng, *shape), zero]
        x = floats(rng, 3, 7, 37) * rng.choice(f32([0.05, 5]), (3, 7, 37))
        model, inputs = one_node("QuantizeLinear", [x, *parameters], opset=28, **attributes)
        check_reference(model, inputs)
        values = [*run(model, inputs), *parameters]
        check_reference(*one_node("DequantizeLinear", values, opset=28, **attributes))


@pytest.mark.parametrize("dtype", [*BYTES, np.int16])
def test_quantize_ties_and_extremes(dtype):
    x = f32([0.5, 1.5, 2.5, -0.5, -1.5, 0.49999997, 1e30, -1e30, np.inf, -np.inf, np.nan])
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    expected = np.array([3, 5, 5, 3, 1, 3, high, low, high, low, low], dtype)
    assert_gives(*one_node("QuantizeLinear", [x, f32(1), dtype(3)]), [expected])


def test_types_of_scales_and_results(rng):
    x, q = floats(rng, 4, 50), codes(rng, np.int8, 4, 50)
    half, power = np.float16(0.031), np.array(0.25, ml_dtypes.float8_e8m0fnu)
    check_onnxruntime(*one_node("QuantizeLinear", [x.astype(np.float16), half], opset=19))
    check_onnxruntime(*one_node("QuantizeLinear", [x, f32(0.1)], opset=10))
    for op, values, attributes in [
        ("QuantizeLinear", [x, f32(0.001), np.int16(0)], {"precision": TensorProto.FLOAT16}),
        ("QuantizeLinear", [x, half], {"precision": TensorProto.BFLOAT16}),
        ("QuantizeLinear", [x, power], {"output_dtype": TensorProto.INT4}),
        ("QuantizeLinear", [x, f32(1e-3)], {"output_dtype": 17, "saturate": 0}),
        ("QuantizeLinear", [q.astype(np.int32) * 9, np.int32(7), np.int8(1)], {}),
        ("DequantizeLinear", [q, half], {}),
        ("DequantizeLinear", [q, half], {"output_dtype": TensorProto.FLOAT}),
        ("DequantizeLinear", [q, power], {"output_dtype": TensorProto.BFLOAT16}),
        ("DequantizeLinear", [q.astype(np.int32) * 999999, f32(0.3)], {}),
    ]:
        check_reference(*one_node(op, values, opset=25, **attributes))


def test_dynamic_quantize(rng):
    x = floats(rng, 5, 77)
    for each in (x, abs(x), -abs(x), 0 * x, f32(3)):
        check_onnxruntime(*one_node("DynamicQuantizeLinear", [each], outputs=3))
    empty = one_node("DynamicQuantizeLinear", [x[:0]], outputs=3)
    assert_gives(*empty, [np.zeros((0, 77), u8), f32(1), np.array(0, u8)])


@pytest.mark.parametrize(("a_type", "b_type"), PAIRS)
@pytest.mark.parametrize("fed", [(0,), (0, 1, 2, 3)])
def test_matmul_integer(a_type, b_type, fed, rng):
    for shapes in [
        [(2, 9, 33), (33, 70), (), (70,)],
        [(9, 32), (32, 5), (9,), (1,)],
        [(2, 1, 4, 7), (3, 7, 5), (2, 1, 4, 1), (3, 1, 5)],
        [(7,), (2, 7, 3), (), (2, 1, 3)],
        [(3, 7), (7,), (), ()],
        [(3, 0), (0, 4), (), ()],
        [(0, 3), (3, 4), (), ()],
    ]:
        values = [codes(rng, t, *s) for t, s in zip([a_type, b_type] * 2, shapes, strict=True)]
        a, b, a_zero, b_zero = (value.astype(np.int32) for value in values)
        expected = (a - (a_zero[:, None] if a_zero.ndim == 1 else a_zero)) @ (b - b_zero)
        assert_gives(*one_node("MatMulInteger", values, fed=fed), [expected])
        assert_gives(*one_node("MatMulInteger", values[:2], fed=fed), [a @ b])


def test_sums_wrap():
    a, b = np.full((1, 40000), 255, u8), np.full((40000, 1), 255, u8)
    assert_gives(*one_node("MatMulInteger", [a, b]), [a.astype(np.int32) @ b.astype(np.int32)])


CONVOLUTIONS = [
    ((2, 3, 9, 8), (20, 3, 3, 3), {"pads": [1, 0, 2, 1], "strides": [2, 1]}),
    ((1, 8, 6, 6), (70, 8, 1, 1), {}),
    ((1, 10, 12), (6, 5, 3), {"group": 2, "dilations": [2], "pads": [2, 2]}),
    ((1, 19, 7, 7), (19, 1, 3, 3), {"group": 19, "auto_pad": "SAME_UPPER"}),
    ((1, 4, 4, 5, 4), (3, 4, 2, 3, 2), {"pads": [1] * 6}),
]


@pytest.mark.parametrize(("x_shape", "w_shape", "attributes"), CONVOLUTIONS)
@pytest.mark.parametrize("fed", [(0,), range(9)])
def test_convolutions(x_shape, w_shape, attributes, fed, rng):
    x, w, filters = codes(rng, u8, *x_shape), codes(rng, u8, *w_shape), w_shape[0]
    check_onnxruntime(*one_node("ConvInteger", [x, w, u8(99), u8(7)], fed=fed, **attributes))
    for shape in ((), (filters,)):
        weights = [codes(rng, np.int8, *w_shape, limit=64), scales(rng, *shape)]
        bias = rng.integers(-9999, 9999, filters).astype(np.int32)
        values = [
            x,
            f32(0.02),
            u8(120),
            *weights,
            np.zeros(shape, np.int8),
            f32(0.2),
            u8(131),
            bias,
        ]
        check_onnxruntime(*one_node("QLinearConv", values, fed=fed, **attributes))


def test_an_optimized_file_runs_on_onnxruntime(rng, tmp_path):
    weights = [codes(rng, np.int8, 4, 2, 3, 3, limit=64), scales(rng, 4), np.zeros(4, np.int8)]
    values = [codes(rng, u8, 1, 2, 5, 5), f32(0.02), u8(9), *weights, f32(0.2), u8(131)]
    model, inputs = one_node("QLinearConv", values)
    saved = tmp_path / "optimized.onnx"
    load(model, optimized_model_filepath=saved)
    assert_gives(model, inputs, run_onnxruntime(saved, inputs))


def test_qlinear_matmul(rng):
    a, b = codes(rng, u8, 2, 9, 40), codes(rng, u8, 40, 21)
    output = [f32(0.3), u8(127)]
    for shape in ((), (21,)):
        values = [a, f32(0.02), u8(120), b, scales(rng, *shape), codes(rng, u8, *shape), *output]
        check_onnxruntime(*one_node("QLinearMatMul", values))

    a, a_scale, a_zero = a[0, :, :9], scales(rng, 9), codes(rng, u8, 9)
    sums = (a.astype(np.int32) - a_zero[:, None]) @ b[:9].astype(np.int32)
    steps = np.rint(f32(sums) * (a_scale * f32(0.02) / output[0])[:, None])
    values = [a, a_scale, a_zero, b[:9], f32(0.02), u8(0), *output]
    assert_gives(*one_node("QLinearMatMul", values), [np.clip(steps + 127, 0, 255).astype(u8)])

    float8 = ml_dtypes.float8_e4m3fn
    a, zero = rng.integers(-4, 5, (6, 6)).astype(float8), np.array(0, float8)
    values = [a, f32(0.5), zero, a, f32(0.25), zero, f32(2), zero]
    assert_gives(*one_node("QLinearMatMul", values), [(f32(a) @ f32(a) / 16).astype(float8)])


def test_a_dynamically_quantized_layer_is_fused(rng):
    nodes = [
        helper.make_node("DynamicQuantizeLinear", ["x"], ["q", "scale", "zero"]),
        helper.make_node("MatMulInteger", ["q", "w", "zero"], ["sums"]),
        helper.make_node("Cast", ["sums"], ["real"], to=TensorProto.FLOAT),
        helper.make_node("Mul", ["scale", "w_scale"], ["both"]),
        helper.make_node("Mul", ["real", "both"], ["scaled"]),
        helper.make_node("Add", ["bias", "scaled"], ["shifted"]),
        helper.make_node("Add", ["shifted", "x"], ["sum"]),
        helper.make_node("Relu", ["sum"], ["y"]),
    ]
    inputs = {"x": floats(rng, 2, 5, 40)}
    constants = {"w": codes(rng, np.int8, 40, 40, limit=64), "w_scale": scales(rng, 40)}
    model = model_of(nodes, inputs, {**constants, "bias": floats(rng, 40)}, ["y"])
    assert check_onnxruntime(model, inputs) == "DynamicQuantizeLinear Mul IntegerLinear"


def test_channels_stay_last_between_convolutions(rng):
    nodes = [
        helper.make_node("QLinearConv", [x, "s", "z", "w", "ws", "z", "s", "z", "bias"], [y])
        for x, y in (("x", "h"), ("h", "y"))
    ]
    inputs = {"x": codes(rng, u8, 1, 8, 9, 9)}
    constants = {"s": f32(0.1), "z": np.array(128, u8), "w": codes(rng, u8, 8, 8, 3, 3)}
    constants |= {"ws": scales(rng, 8) / 30, "bias": np.arange(8, dtype=np.int32)}
    ops = check_onnxruntime(model_of(nodes, inputs, constants, ["y"]), inputs)
    assert ops == "Transpose IntegerConv IntegerConv Transpose"


@pytest.mark.parametrize(
    ("op", "x_shape", "w_shape", "attributes"),
    [
        ("MatMul", (3, 800), (800, 700), {}),
        ("Gemm", (3, 800), (700, 800), {"transB": 1}),
        ("Conv", (1, 90, 4, 4), (700, 90, 3, 3), {}),
    ],
)
def test_large_dequantized_weights_are_multiplied_as_codes(op, x_shape, w_shape, attributes, rng):
    axis = w_shape.index(700)
    nodes = [
        helper.make_node("DequantizeLinear", ["x", "s", "z"], ["a"]),
        helper.make_node("DequantizeLinear", ["w", "ws"], ["b"], axis=axis),
        helper.make_node(op, ["a", "b", "bias"][: 3 - axis], ["y"], **attributes),
    ]
    inputs = {"x": codes(rng, u8, *x_shape)}
    constants = {"s": f32(0.1), "z": np.array(100, u8), "w": codes(rng, np.int8, *w_shape)}
    constants |= {"ws": scales(rng, 700), "bias": floats(rng, 700)}
    ops = check_onnxruntime(model_of(nodes, inputs, constants, ["y"]), inputs)
    assert ops.replace("Transpose", "").strip() in ("IntegerLinear", "IntegerConv")


@pytest.mark.parametrize(("bias", "is_exact_in_floats"), [(1000, True), (2**24 + 1, False)])
def test_depthwise_sums_stay_in_floats_if_that_is_exact(bias, is_exact_in_floats, rng):
    x = [codes(rng, u8, 1, 20, 6, 6), f32(0.01), u8(100)]
    w = [codes(rng, u8, 20, 1, 3, 3), f32(0.01), u8(120)]
    values = [*x, *w, f32(0.1), u8(9), np.full(20, bias, np.int32)]
    ops = check_onnxruntime(*one_node("QLinearConv", values, group=20)).split()
    assert "Separable" in ops
    assert ("Cast" not in ops) == is_exact_in_floats


@pytest.mark.parametrize("group", [2, 8])
def test_a_grouped_convolution_may_have_a_quantized_bias(group, rng):
    model = parse(
        f"""(uint8[1, 8, 6, 6] x) => (float[1, 8, 4, 4] y) {{
        a = DequantizeLinear(x, step) k = DequantizeLinear<axis = 0>(w, steps)
        c = DequantizeLinear<axis = 0>(b, steps) y = Conv<group = {group}>(a, k, c) }}""",
        step=f32(0.01),
        steps=f32(rng.uniform(0.01, 0.02, 8)),
        w=codes(rng, np.int8, 8, 8 // group, 3, 3),
        b=rng.integers(-1000, 1000, 8, np.int32),
    )
    inputs = {"x": codes(rng, u8, 1, 8, 6, 6)}
    assert_close(run(model, inputs), run_onnxruntime(model, inputs))


@pytest.mark.parametrize("dtype", BYTES)
def test_max_pool_of_codes(dtype, rng):
    x = codes(rng, dtype, 2, 19, 7, 7)
    ops = check_onnxruntime(*one_node("MaxPool", [x], kernel_shape=[3, 2], pads=[1, 1, 0, 1]))
    assert ops == "Transpose MaxPool Transpose"


@pytest.mark.parametrize("word", [TensorProto.UINT8, TensorProto.UINT32])
@pytest.mark.parametrize(("radix", "size"), [(2, 1), (32, 1), (3, 5), (3, 39), (256, 7)])
def test_pack_and_unpack(word, radix, size, rng):
    x = rng.integers(0, radix, (2, 83, 3)).astype(u8)
    attributes = {"opset": 29, "axis": 1, "radix": radix, "group_size": size}
    model, inputs = one_node("Pack", [x], output_type=word, **attributes)
    check_reference(model, inputs)
    assert_gives(*one_node("Unpack", [*run(model, inputs), 83], fed=(0, 1), **attributes), [x])


@pytest.mark.parametrize(
    "layout",
    [
        "q1_0:128:18",
        "q2_0:64:18",
        "q4_0:32:18",
        "q4_1:32:20",
        "q5_0:32:22",
        "q5_1:32:24",
        "q8_0:32:34",
        "q8_1:32:36",
        "q2_k:256:84",
        "q3_k:256:110",
        "q4_k:256:144",
        "q5_k:256:176",
        "q6_k:256:210",
        "q8_k:256:292",
        "iq4_nl:32:18",
        "iq4_xs:256:136",
        "tq1_0:256:54",
        "tq2_0:256:66",
        "mxfp4:32:17",
        "nvfp4:64:36",
    ],
)
def test_dequantize_packed(layout, rng):
    name, elements, size = layout.split(":")
    attributes = {"opset": 29, "format": "gguf:" + name, "shape": [50, 2 * int(elements)]}
    with np.errstate(all="ignore"):  # Random bytes make some scales infinite.
        x = codes(rng, u8, 100 * int(size))
        check_reference(*one_node("DequantizePacked", [x], **attributes))


X, Q, ONE = np.zeros((2, 6), np.float32), np.full((2, 6), 255, u8), f32(1)
IMAGE = np.zeros((1, 2, 3, 3), u8)
BAD = [
    ("QuantizeLinear", [X, f32([1, 2])], {}, "the scale to have shape"),
    ("QuantizeLinear", [X, f32([1, 2])], {"axis": 2}, "axis"),
    ("QuantizeLinear", [X, X[:, :2]], {"block_size": 2}, "the scale to have shape"),
    ("QuantizeLinear", [X, X], {"block_size": -1}, "block_size"),
    ("QuantizeLinear", [X, X[0], u8(0)], {}, "the zero point to have shape"),
    ("QuantizeLinear", [X, ONE, u8(0)], {"output_dtype": 3}, "output_dtype"),
    ("QuantizeLinear", [X, ONE], {"precision": 2}, "precision"),
    ("DequantizeLinear", [X, ONE], {}, "quantized codes"),
    ("DequantizeLinear", [Q, ONE, Q[0]], {}, "the zero point to have shape"),
    ("MatMulInteger", [Q, Q], {}, "cannot multiply"),
    ("MatMulInteger", [Q.astype(np.int16), Q.T], {}, "int8 or uint8"),
    ("MatMulInteger", [Q, Q.T, Q[0]], {}, "A's zero point"),
    ("MatMulInteger", [Q, Q.T, None, Q.T], {}, "B's zero point"),
    ("ConvInteger", [IMAGE, IMAGE, Q[0]], {}, "the input's zero point"),
    ("ConvInteger", [IMAGE, IMAGE, None, Q[0]], {}, "the weights' zero point"),
    ("QLinearConv", [IMAGE, ONE, u8(0), IMAGE, X[0], u8(0), ONE, u8(0)], {}, "weights' scale"),
    ("Pack", [Q], {"bits": 3}, "codes below 8"),
    ("Pack", [Q], {"bits": 3, "radix": 8}, "either 'bits'"),
    ("Pack", [Q], {"radix": 2, "group_size": 2**62}, "does not fit"),
    ("Unpack", [Q, 99], {"bits": 3}, "38 words"),
    ("Unpack", [Q, -1], {"bits": 3}, "got -1"),
    ("Unpack", [Q, 30], {"radix": 3, "group_size": 5}, "5 digits in base 3"),
    ("DequantizePacked", [Q[0]], {"format": "gguf:q4_0", "shape": [32]}, "packed bytes"),
    ("DequantizePacked", [Q[0]], {"format": "gguf:q4_0", "shape": [5]}, "multiple of 32"),
    ("DequantizePacked", [Q[0]], {"format": "gguf:iq1_s", "shape": [256]}, "'gguf:iq1_s'"),
]


@pytest.mark.parametrize(("op", "values", "attributes", "message"), BAD)
def test_bad_input_is_refused(op, values, attributes, message):
    with pytest.raises(onward.errors.Error, match=message):
        run(*one_node(op, values, opset=29, **attributes))
