"""Reductions, norms, losses and optimizers."""

from collections.abc import Iterator

import numpy as np

from sweep.case import Case, codes, fed, fixed, flags, indices, node, positive, weights

MAP = (1, 64, 64, 64)
TOKENS = (1, 256, 1024)
LAYOUTS = [
    (TOKENS, 2),
    (TOKENS, 1),
    ((65536, 4), 1),
    ((16384, 20), 1),
    ((65536, 4), 0),
    ((1, 21, 128, 128), 1),
    ((1, 2, 256, 256), 1),
    ((1, 128_000), 1),
]
"""These shapes and axes have long and short rows, and long and short columns."""


def reductions() -> Iterator[Case]:
    for op in ("ReduceSum", "ReduceMax", "ReduceMean"):
        yield from (node(op, fed(*shape), [axis]) for shape, axis in LAYOUTS)
    yield node("ReduceMean", fed(8, 512, 7, 7), [2, 3])
    yield node("ReduceSum", fed(16, 64, 16, 16), [0, 2, 3])
    yield node("ReduceSum", fed(2400, 32, 4), [2], keepdims=0)
    yield node("ReduceMax", fed(4, 512, 512))
    for op in ("Min", "Prod", "L1", "L2", "LogSum", "LogSumExp", "SumSquare"):
        for shape, axis in LAYOUTS[:3]:
            yield node(f"Reduce{op}", fed(*shape, low=0.99, high=1.01), [axis])
    for dtype in (np.float64, np.int64, np.int32):
        for op in ("ReduceSum", "ReduceMax"):
            yield node(op, indices(99, *TOKENS, dtype=dtype), [2])
    yield node("ReduceMean", fed(5000, 30, dtype=np.float64), [0])
    yield node("ReduceMax", flags(1024, 512), [1])
    yield from (node("ArgMax", fed(*shape), axis=axis) for shape, axis in LAYOUTS)
    yield node("ArgMin", fed(2048, 256), axis=1)
    yield node("ArgMax", fed(10000, 10, dtype=np.float64), axis=1)
    yield node("Hardmax", fed(256, 1000))
    yield from (node("CumSum", fed(*shape), axis) for shape, axis in LAYOUTS[:3])
    yield node("CumSum", indices(2, 64, 2048), 1)
    yield node("CumProd", fed(*TOKENS, low=0.99, high=1.01), 2, opset=26)
    yield node("LogCumSumExp", fed(*TOKENS), axis=2, opset=29)
    coding = (0.02, np.uint8(128))
    yield node("ms.QLinearReduceMean", codes(*MAP), *coding, *coding, axes=[2, 3], keepdims=1)


def norms() -> Iterator[Case]:
    yield from (node("Softmax", fed(*shape), axis=axis) for shape, axis in LAYOUTS)
    yield node("Softmax", fed(1, 4, 16, 8400), axis=2)
    yield node("Softmax", fed(1, 12, 197, 197))
    yield node("Softmax", fed(10000, 10, dtype=np.float64))
    yield from (node("LogSoftmax", fed(*LAYOUTS[i][0]), axis=1) for i in (3, 5, 7))
    coded = (codes(256, 1000), 0.02, np.uint8(128), 1 / 256, np.uint8(0))
    body = "y = com.microsoft.QLinearSoftmax<axis = -1, opset = 13>(x, a, b, c, d)"
    inputs = dict(zip("xabcd", coded, strict=True))
    yield Case("ms.QLinearSoftmax 256x1000", body, inputs, tolerance=None)
    for rows, length in ((256, 1024), (3136, 96), (16384, 16)):
        yield node("LayerNormalization", fed(rows, length), weights(length), weights(length))
    yield node(
        "LayerNormalization", fed(*TOKENS, dtype=np.float16), weights(1024, dtype=np.float16)
    )
    for op in ("RMSNormalization", "SimplifiedLayerNormalization"):
        yield node(op, fed(*TOKENS), weights(1024))
    for op in ("ms.SkipLayerNormalization", "ms.SkipSimplifiedLayerNormalization"):
        yield node(op, fed(*TOKENS), fed(*TOKENS), weights(1024))
    yield node("ms.GatedRMSNorm", fed(*TOKENS), weights(128), fed(*TOKENS))
    ids = [indices(limit, 4, 128, dtype=np.int32) for limit in (30000, 2)]
    tables = [weights(rows, 384) for rows in (30000, 512, 2)]
    yield node("ms.EmbedLayerNormalization", *ids, *tables, weights(384), weights(384), outputs=2)
    tables = [
        fixed(codes(*shape)) for shape in ((30000, 384), (512, 384), (2, 384), (384,), (384,))
    ]
    codings = [*5 * [0.02], *5 * [np.uint8(128)]]
    yield node("ms.QEmbedLayerNormalization", *ids, *tables, None, *codings, outputs=2)
    for shape in (MAP, (1, 16, 32, 32, 32), (8, 512, 7, 7), (1, 256, 1000)):
        vector = fixed(positive(shape[1]))
        yield node("BatchNormalization", fed(*shape), *4 * [vector])
        yield node("InstanceNormalization", fed(*shape), vector, vector)
        yield node("GroupNormalization", fed(*shape), vector, vector, num_groups=8)
    yield node("BatchNormalization", fed(2048, 128), *4 * [fixed(positive(128))])
    yield node("LpNormalization", fed(1024, 384), opset=21)
    yield node("LpNormalization", fed(*MAP), axis=1, opset=21)
    yield node("MeanVarianceNormalization", fed(*MAP))
    yield node("LRN", fed(1, 96, 55, 55), size=5)


def training() -> Iterator[Case]:
    scored = (fed(256, 1000), indices(1000, 256))
    for op in ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"):
        yield node(op, *scored)
    yield node("SparseSoftmaxCrossEntropy", *scored, opset=9)
    yield node("ms.SoftmaxCrossEntropy", fed(256, 1000), positive(256, 1000))
    state = (0.1, 3, fed(*TOKENS), fed(*TOKENS), positive(*TOKENS))
    prefix = "ai.onnx.preview.training."
    yield node(prefix + "Adagrad", *state, outputs=2)
    yield node(prefix + "Adam", *state, positive(*TOKENS), outputs=3)
    settings = {"alpha": 0.9, "beta": 1.0, "mode": "standard", "norm_coefficient": 0.0}
    yield node(prefix + "Momentum", *state, outputs=2, **settings)


def cases() -> Iterator[Case]:
    for part in (reductions, norms, training):
        yield from part()
