"""Elementwise operators, casts, quantization and random numbers."""

from collections.abc import Iterator

import ml_dtypes
import numpy as np

from onnx import TensorProto
from sweep.case import Case, codes, fed, fixed, flags, indices, node, positive, weights

MAP = (1, 64, 64, 64)
TOKENS = (1, 256, 1024)

ANYWHERE = """Abs Asinh Atan Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish IsInf
IsNaN LeakyRelu Mish Neg Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Tanh
ThresholdedRelu ms.FastGelu ms.Gelu ms.QuickGelu"""


def unary() -> Iterator[Case]:
    yield from (node(op, fed(*MAP), opset=21) for op in ANYWHERE.split())
    for op in ("Acos", "Asin", "Atanh", "Log", "Reciprocal", "Sqrt", "Tan"):
        yield node(op, positive(*MAP), opset=21)
    yield node("Acosh", fed(*MAP, low=1, high=9), opset=21)
    yield node("Gelu", fed(*TOKENS), approximate="tanh")
    yield node("Swish", fed(*MAP), opset=24)
    yield node("Expm1", fed(*MAP), opset=29)
    yield node("Log1p", positive(*MAP), opset=29)
    yield node("Clip", fed(*MAP), 0.0, 1.5)
    yield node("Clip", fed(*MAP), positive(), fed(low=1))
    yield node("Clip", indices(999, *MAP), 10, 500)
    yield node("Dropout", fed(*MAP))
    yield node("Not", flags(16, 512, 512))
    yield node("BitwiseNot", indices(999, *MAP, dtype=np.int32))
    for op in ("Abs", "Exp", "Log", "Neg", "Relu", "Sigmoid", "Sqrt", "Tanh"):
        yield node(op, positive(2000, 64, dtype=np.float64))
    yield from (node(op, indices(999, *MAP)) for op in ("Abs", "Neg", "Sign"))
    yield node("Sigmoid", fed(*MAP, dtype=np.float16), tolerance=2e-3)
    yield node("Affine", fed(*MAP), alpha=2.0, beta=1.0, opset=9)
    yield node("Scale", fed(*MAP), scale=2.0, opset=9)
    yield node("ScaledTanh", fed(*MAP), alpha=2.0, beta=0.5, opset=9)
    yield node("ParametricSoftplus", fed(*MAP), alpha=2.0, beta=0.5, opset=9)


def binary() -> Iterator[Case]:
    for op in ("Add", "Sub", "Mul", "Div", "Max", "Min", "Sum", "Mean", "Pow"):
        yield node(op, positive(*MAP), positive(*MAP))
    for left, right in [
        (MAP, (64, 1, 1)),
        (TOKENS, (1024,)),
        (TOKENS, (256, 1)),
        ((1, 512, 7, 7), (8, 512, 1, 1)),
        ((1, 300, 300, 3), (3,)),
        ((50000, 4), (50000, 1)),
        ((1, 12, 128, 128), (1, 1, 1, 128)),
        ((512, 1), (1, 512)),
        ((300, 1, 2), (1, 300, 2)),
    ]:
        yield node("Mul", fed(*left), fed(*right))
    yield node("Sum", *4 * [fed(*TOKENS)])
    yield from (node("Pow", positive(*MAP), [power]) for power in (2.0, 3.0, 0.5, -0.75))
    yield node("Pow", fixed(fed(low=100, high=200)), fed(*MAP))
    yield node("PRelu", fed(*MAP), weights(64, 1, 1))
    yield node("PRelu", fed(*TOKENS), weights(1))
    yield node("Mod", fed(*MAP), positive(*MAP), fmod=1)
    for op in ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"):
        yield node(op, fed(*MAP), fed(*MAP))
    yield node("Greater", fed(*MAP), 0.5)
    yield node("Equal", indices(9, *MAP), 3)
    yield node("Less", indices(512, 512, 1), indices(512, 1, 512))
    for dtype in (np.int32, np.int64, np.float64):
        operand = fed(*MAP, low=1, high=999, dtype=dtype)
        yield from (node(op, operand, operand) for op in ("Add", "Mul", "Div", "Max"))
    yield node("Add", fed(*MAP, dtype=np.float16), fed(*MAP, dtype=np.float16))
    yield from (node(op, indices(9999, *MAP), 7) for op in ("Div", "Mod"))
    yield from (node(op, flags(16, 512, 512), flags(16, 512, 512)) for op in ("And", "Or", "Xor"))
    words = indices(30, *MAP, dtype=np.uint32)
    yield from (node(f"Bitwise{op}", words, words) for op in ("And", "Or", "Xor"))
    yield node("BitShift", words, words, direction="LEFT")
    yield node("Where", flags(*MAP), fed(*MAP), fed(*MAP))
    yield node("Where", flags(1, 1, 128, 128), fed(1, 12, 128, 128), -1e9)
    yield node("Where", flags(*MAP), indices(9, *MAP), 0)
    yield node("ms.BiasGelu", fed(*TOKENS), weights(1024))
    yield node("ms.BiasSplitGelu", fed(*TOKENS), weights(1024))
    yield node("ms.GatedAdd", fed(*TOKENS), fed(*TOKENS), fed(1, 256, 1))
    yield node("ms.ScaledSum", fed(*TOKENS), fed(*TOKENS), scale_0=0.5, scale_1=2.0)
    yield from (node(op, fed(*TOKENS), fed(*TOKENS), opset=29) for op in ("GeGLU", "SwiGLU"))


def casts() -> Iterator[Case]:
    for source, targets in [
        (fed(*MAP), ("FLOAT16", "DOUBLE", "INT32", "INT64", "BOOL")),
        (fed(*MAP, low=0, high=255), ("UINT8",)),
        (fed(*MAP, dtype=np.float16), ("FLOAT", "INT64")),
        (fed(*MAP, dtype=np.float64), ("FLOAT",)),
        (codes(1, 3, 512, 512), ("FLOAT", "FLOAT16")),
        (indices(999, *MAP), ("FLOAT", "FLOAT16", "INT32", "BOOL")),
        (flags(*MAP), ("FLOAT", "INT64")),
    ]:
        for target in targets:
            case = node("Cast", source, to=getattr(TensorProto, target))
            case.label = f"Cast {source} to {target.lower()}"
            yield case
    for name in ("BFLOAT16", "FLOAT8E4M3FN"):
        body = f"n = Cast<to = {getattr(TensorProto, name)}>(x) y = Cast<to = 1>(n)"
        yield Case(f"Cast to {name.lower()} and back", body, {"x": fed(*MAP)})
    yield node("CastLike", indices(999, *MAP), fed(1))
    yield node("BitCast", fed(*MAP), to=TensorProto.INT32, opset=26)


def quantization() -> Iterator[Case]:
    for dtype in (np.uint8, np.int8, np.uint16, np.int16):
        zero = dtype(3)
        case = node("QuantizeLinear", fed(*MAP), 0.02, zero)
        case.label += f" to {zero.dtype}"
        yield case
        yield node("DequantizeLinear", indices(120, *MAP, dtype=dtype), 0.02, zero)
    for axis, shape in ((1, MAP), (2, TOKENS)):
        scales, zeros = fixed(positive(shape[axis])), fixed(codes(shape[axis]))
        yield node("QuantizeLinear", fed(*shape), scales, zeros, axis=axis)
        yield node("DequantizeLinear", codes(*shape), scales, zeros, axis=axis)
    yield node("DequantizeLinear", codes(256, 1024), fixed(positive(256, 32)), block_size=32)
    yield node("DequantizeLinear", indices(9999, *MAP, dtype=np.int32), 0.02)
    zero = np.zeros((), ml_dtypes.float8_e4m3fn)
    body = "q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z)"
    yield Case("QuantizeLinear to float8 and back", body, {"x": fed(*MAP), "s": 0.02, "z": zero})
    yield node("DynamicQuantizeLinear", fed(*TOKENS), outputs=3)
    coding = (0.02, np.uint8(128))
    coded = (codes(*MAP), *coding)
    yield node("ms.QuantizeLinear", fed(*MAP), *coding)
    yield node("ms.DequantizeLinear", *coded)
    yield node("ms.FakeQuant", fed(*MAP), [0.02], [128.0], outputs=2)
    for op in ("Add", "Mul"):
        yield node(f"ms.QLinear{op}", *coded, *coded, 0.04, np.uint8(120), tolerance=0.01)
    yield node("ms.QLinearSigmoid", *coded, 0.004, np.uint8(0), tolerance=0.01)
    yield node("ms.QLinearLeakyRelu", *coded, 0.015, np.uint8(30), alpha=0.1, tolerance=0.01)
    yield node("ms.QLinearWhere", flags(*MAP), *coded, *coded, 0.03, np.uint8(99), tolerance=0.01)
    yield node("ms.QLinearConcat", 0.03, np.uint8(99), *coded, *coded, axis=1, tolerance=0.01)
    yield node("Pack", indices(16, 512, 512, dtype=np.uint8), bits=4, opset=29)
    yield node("Unpack", codes(512, 256), 512, bits=4, opset=29)


def made_from_nothing() -> Iterator[Case]:
    for op in ("RandomNormal", "RandomUniform"):
        yield node(op, shape=MAP, tolerance=None, opset=21)
        yield node(f"{op}Like", fed(*MAP), tolerance=None, opset=21)
    yield node("Bernoulli", positive(*MAP), tolerance=None, opset=21)
    yield node("Multinomial", fed(8, 32000), sample_size=4, tolerance=None, opset=21)
    size = {"n": fed(low=100_000, high=100_001, dtype=np.int64)}
    yield Case("Range 100000", "y = Range(zero, n, one)", size | {"zero": 0, "one": 1})
    shape = {"shape": fed(2, low=512, high=512, dtype=np.int64)}
    yield Case("ConstantOfShape 512x512", "y = ConstantOfShape(shape)", shape)
    yield node("EyeLike", fed(512, 512), opset=21)


def cases() -> Iterator[Case]:
    for part in (unary, binary, casts, quantization, made_from_nothing):
        yield from part()
