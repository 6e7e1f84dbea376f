"""Matrix products of every type, and recurrent layers."""

from collections.abc import Iterator

import ml_dtypes
import numpy as np

from sweep.case import (
    Case,
    codes,
    fed,
    fixed,
    indices,
    node,
    positive,
    signed_weights,
    weights,
)

SIZES = [
    (1, 2048, 1000),
    (16, 768, 768),
    (128, 768, 768),
    (4096, 64, 64),
    (8192, 64, 1),
    (256, 4096, 1),
    (8192, 30, 3),
    (32768, 3, 3),
    (16384, 4, 64),
    (1024, 256, 10),
    (8, 16384, 8),
]
"""These are the rows, depth and columns of products."""


def floats() -> Iterator[Case]:
    for m, k, n in SIZES:
        yield node("MatMul", fed(m, k), weights(k, n))
        yield node("MatMul", fed(m, k), fed(k, n))
    for left, right in [
        ((12, 128, 64), (12, 64, 128)),
        ((32, 1, 64), (32, 64, 512)),
        ((32, 1, 512), (32, 512, 64)),
        ((192, 49, 32), (192, 32, 49)),
        ((4096, 4, 4), (4096, 4, 4)),
        ((4096, 3, 3), (4096, 3, 1)),
        ((1024, 1, 128), (1024, 128, 1)),
        ((2048, 512), (512,)),
    ]:
        yield node("MatMul", fed(*left), fed(*right))
    yield node("MatMul", weights(80, 201), fed(1, 201, 3000))
    yield node("MatMul", weights(1024, 1024), fed(1024, 1))
    for m, k, n in [
        (1, 1024, 1024),
        (256, 256, 256),
        (5000, 30, 100),
        (5000, 100, 1),
        (5000, 64, 10),
    ]:
        yield node("MatMul", fed(m, k, dtype=np.float64), weights(k, n, dtype=np.float64))
    yield node("MatMul", fed(8, 64, 64, dtype=np.float64), fed(8, 64, 64, dtype=np.float64))
    wide = (fed(500, 64, dtype=np.float64), weights(1000, 64, dtype=np.float64))
    yield node("Gemm", *wide, weights(1000, dtype=np.float64), transB=1, alpha=-2.0)
    half = (fed(64, 512, dtype=np.float16), weights(512, 512, dtype=np.float16))
    yield node("MatMul", *half, tolerance=2e-3)
    for dtype in (np.int32, np.int64):
        yield node("MatMul", indices(9, 128, 128, dtype=dtype), indices(9, 128, 128, dtype=dtype))
    yield node("Gemm", fed(64, 1024), weights(1000, 1024), weights(1000), transB=1)
    yield node("Gemm", fed(1, 1024), fed(1000, 1024), transB=1)
    yield node("Gemm", fed(512, 128), fed(512, 256), transA=1, alpha=0.5)
    yield node("ms.FusedGemm", fed(64, 512), weights(512, 512), weights(512), activation="Relu")
    yield node("ms.FusedMatMul", fed(12, 128, 64), fed(12, 128, 64), transB=1, alpha=0.125)
    yield node("Einsum", fed(2, 8, 128, 64), fed(2, 8, 128, 64), equation="bhid,bhjd->bhij")
    yield node("Einsum", fed(1, 100, 128), fed(1, 128, 64, 64), equation="bqc,bchw->bqhw")
    yield node("Einsum", fed(2048, 128), fed(2048, 128), equation="ij,ij->i")
    yield node("Einsum", fed(512), fed(512), equation="i,j->ij")
    yield from (node("Det", fed(*shape), opset=21) for shape in ((4096, 3, 3), (16, 32, 32)))
    for dtype in (np.float32, np.float64):
        points = (fed(256, 32, dtype=dtype), weights(2000, 32, dtype=dtype))
        yield node("ms.CDist", *points, metric="sqeuclidean")
    yield node("GroupedMatMul", fed(256, 256), weights(8, 256, 256), indices(8, 256, 2), opset=29)
    routed = (fed(64, 256), fed(64, 8))
    experts = (weights(8, 512, 256), None, weights(8, 256, 512))
    yield node("ms.MoE", *routed, *experts, k=2, activation_type="relu")
    experts = (fixed(codes(8, 1024, 128)), weights(8, 1024), None)
    experts += (fixed(codes(8, 256, 256)), weights(8, 256))
    swiglu = {"activation_type": "swiglu", "swiglu_fusion": 1, "normalize_routing_weights": 1}
    yield node("ms.QMoE", *routed, *experts, k=2, expert_weight_bits=4, tolerance=0.02, **swiglu)


def quantized() -> Iterator[Case]:
    zero, none = np.uint8(128), np.int8(0)
    for m, k, n in [(1, 2048, 1000), (128, 768, 768), (4096, 64, 64)]:
        yield node("MatMulInteger", codes(m, k), signed_weights(k, n), zero)
    yield node("MatMulInteger", codes(12, 128, 64), codes(12, 64, 128), zero, zero)
    x, w = codes(128, 768), signed_weights(768, 768)
    yield node("QLinearMatMul", x, 0.02, zero, w, 0.01, none, 0.5, zero, tolerance=0.01)
    yield node("ms.QGemm", x, 0.02, zero, w, 0.01, none, None, 0.5, zero, tolerance=0.01)
    yield node("ms.MatMulIntegerToFloat", x, w, 0.02, 0.01, zero)
    yield node("ms.DynamicQuantizeMatMul", fed(128, 768), w, 0.01)
    for rows, bits, level in [(1, 4, 4), (64, 4, 4), (1, 4, 0), (64, 4, 0), (1, 8, 4), (64, 8, 4)]:
        packed = (fixed(codes(1024, 32, 4 * bits)), weights(1024, 32))
        sizes = {"K": 1024, "N": 1024, "bits": bits, "block_size": 32, "accuracy_level": level}
        yield node("ms.MatMulNBits", fed(rows, 1024), *packed, tolerance=0.02, **sizes)
    yield node(
        "DequantizePacked",
        indices(60, 512 * 32 * 18, dtype=np.uint8),
        format="gguf:q4_0",
        shape=[512, 1024],
        opset=29,
    )
    for rows in (1, 128):
        for dtype, scales, form in [
            (ml_dtypes.int4, (24, 768), "axis = 0, block_size = 32"),
            (np.int8, (768,), "axis = 1"),
        ]:
            w = fixed(fed(768, 768, low=-8, high=8, dtype=dtype))
            yield Case(
                f"DequantizeLinear {w} into MatMul of {rows}x768",
                f"d = DequantizeLinear<{form}>(w, s) y = MatMul(x, d)",
                {"x": fed(rows, 768), "w": w, "s": fixed(positive(*scales))},
                tolerance=0.02,
            )


def recurrent() -> Iterator[Case]:
    for op, gates in (("LSTM", 4), ("GRU", 3), ("RNN", 1)):
        for steps, batch, size, ways in ((100, 1, 128, 1), (50, 16, 128, 2), (500, 1, 32, 2)):
            matrices = 2 * [weights(ways, gates * size, size)]
            yield node(
                op,
                fed(steps, batch, size),
                *matrices,
                weights(ways, 2 * gates * size),
                hidden_size=size,
                direction="forward" if ways == 1 else "bidirectional",
                opset=21,
            )
    matrices = 2 * [signed_weights(1, 256, 1024)]
    codings = 2 * [np.full(1, 0.001, np.float32), np.zeros(1, np.int8)]
    inputs = (fed(50, 1, 256), *matrices, *5 * [None], *codings)
    yield node("ms.DynamicQuantizeLSTM", *inputs, hidden_size=256, tolerance=0.05)


def cases() -> Iterator[Case]:
    for part in (floats, quantized, recurrent):
        yield from part()
