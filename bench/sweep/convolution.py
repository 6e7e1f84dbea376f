"""Convolutions and pools, alone and with the norms that come between them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sweep.case import Case, codes, fed, fixed, indices, node, signed_weights, weights

CONVOLUTIONS: list[tuple[tuple[int, ...], int, tuple[int, ...], dict[str, int]]] = [
    ((1, 3, 224, 224), 32, (3, 3), {"stride": 2}),
    ((1, 3, 224, 224), 64, (7, 7), {"stride": 2}),
    ((1, 3, 224, 224), 192, (16, 16), {"stride": 16, "pad": 0}),
    ((1, 64, 56, 56), 64, (3, 3), {}),
    ((1, 256, 7, 7), 256, (3, 3), {}),
    ((1, 64, 56, 56), 128, (3, 3), {"stride": 2}),
    ((1, 64, 56, 56), 128, (1, 1), {}),
    ((1, 512, 1, 1), 512, (1, 1), {}),
    ((1, 32, 32, 32), 32, (5, 5), {}),
    ((1, 128, 17, 17), 128, (1, 7), {}),
    ((1, 128, 17, 17), 128, (7, 1), {}),
    ((1, 64, 32, 32), 64, (3, 3), {"dilation": 2}),
    ((1, 128, 32, 32), 128, (3, 3), {"dilation": 12}),
    ((1, 128, 32, 32), 128, (3, 3), {"dilation": 24}),
    ((1, 1, 256, 256), 1, (5, 5), {}),
    ((1, 1, 256, 256), 16, (3, 3), {}),
    ((1, 2, 56, 56), 1, (7, 7), {}),
    ((1, 8, 128, 128), 8, (3, 3), {}),
    ((1, 64, 128, 128), 3, (3, 3), {}),
    ((1, 32, 128, 128), 1, (1, 1), {}),
    ((1, 16, 4, 8400), 1, (1, 1), {}),
    ((64, 1, 28, 28), 8, (5, 5), {}),
    ((1, 128, 56, 56), 128, (3, 3), {"group": 32}),
    ((1, 128, 28, 28), 128, (3, 3), {"group": 16}),
    ((1, 120, 28, 28), 120, (3, 3), {"group": 5}),
    ((1, 64, 56, 56), 64, (3, 3), {"group": 32}),
    ((1, 240, 28, 28), 240, (1, 1), {"group": 3}),
    ((1, 32, 56, 56), 64, (3, 3), {"group": 32}),
    ((1, 96, 56, 56), 96, (3, 3), {"group": 96}),
    ((1, 96, 56, 56), 96, (5, 5), {"group": 96, "stride": 2}),
    ((1, 384, 14, 14), 384, (7, 7), {"group": 384}),
    ((1, 128, 32, 32), 128, (3, 3), {"group": 128, "dilation": 4}),
    ((1, 64, 28, 28), 64, (13, 13), {"group": 64}),
    ((1, 3, 256, 256), 3, (7, 7), {"group": 3}),
    ((1, 1, 16000), 256, (10,), {"stride": 5, "pad": 0}),
    ((1, 1, 16000), 258, (256,), {"stride": 128, "pad": 0}),
    ((1, 80, 1000), 256, (3,), {}),
    ((1, 32, 8192), 32, (7,), {"dilation": 3}),
    ((1, 32, 16384), 1, (7,), {}),
    ((1, 256, 500), 256, (31,), {"group": 256}),
    ((1, 512, 1000), 512, (3,), {"group": 512, "dilation": 8}),
    ((1, 1, 32, 32, 32), 16, (3, 3, 3), {}),
    ((1, 32, 16, 16, 16), 32, (3, 3, 3), {}),
    ((1, 64, 8, 28, 28), 64, (3, 1, 1), {}),
    ((1, 48, 8, 28, 28), 48, (3, 3, 3), {"group": 48}),
]
"""Each has its input's shape, its filters, its kernel and its other settings."""

TRANSPOSED = [
    ((1, 128, 32, 32), 64, (2, 2), {"stride": 2, "pad": 0}),
    ((1, 128, 16, 16), 64, (4, 4), {"stride": 2, "pad": 1}),
    ((1, 32, 32, 32), 32, (3, 3), {}),
    ((1, 32, 64, 64), 3, (4, 4), {"stride": 2, "pad": 1}),
    ((1, 64, 32, 32), 64, (4, 4), {"stride": 2, "pad": 1, "group": 64}),
    ((1, 21, 32, 32), 21, (16, 16), {"stride": 8, "pad": 4, "group": 21}),
    ((1, 64, 32, 32), 64, (4, 4), {"stride": 2, "pad": 1, "group": 4}),
    ((1, 128, 256), 64, (16,), {"stride": 8, "pad": 4}),
    ((1, 64, 2048), 64, (12,), {"stride": 2, "pad": 0, "group": 64}),
    ((1, 256, 1000), 1, (16,), {"stride": 8, "pad": 0}),
    ((1, 32, 12, 12, 12), 16, (2, 2, 2), {"stride": 2, "pad": 0}),
]

POOLS = [
    ((1, 64, 112, 112), (3, 3), {"stride": 2}),
    ((1, 64, 64, 64), (2, 2), {"stride": 2, "pad": 0}),
    ((1, 256, 20, 20), (5, 5), {}),
    ((1, 256, 20, 20), (13, 13), {}),
    ((1, 1, 256, 256), (9, 9), {}),
    ((1, 3, 256, 256), (2, 2), {"stride": 2, "pad": 0}),
    ((1, 17, 64, 64), (3, 3), {}),
    ((1, 64, 4096), (4,), {"stride": 4, "pad": 0}),
    ((32, 7, 336), (25,), {}),
    ((1, 16, 32, 32, 32), (2, 2, 2), {"stride": 2, "pad": 0}),
]


def window(
    kernel: tuple[int, ...], stride: int = 1, dilation: int = 1, pad: int | None = None, **more: int
) -> dict[str, Any]:
    """Return a window's attributes. By default it is padded so as to keep the image's size."""
    attributes = {"pads": 2 * [dilation * (size // 2) if pad is None else pad for size in kernel]}
    for name, step in (("strides", stride), ("dilations", dilation)):
        attributes |= {name: len(kernel) * [step]} if step > 1 else {}
    return attributes | more


def convolutions() -> Iterator[Case]:
    for shape, filters, kernel, settings in CONVOLUTIONS:
        w = weights(filters, shape[1] // settings.get("group", 1), *kernel)
        yield node("Conv", fed(*shape), w, weights(filters), **window(kernel, **settings))
    for shape, filters, kernel, settings in TRANSPOSED:
        w = weights(shape[1], filters // settings.get("group", 1), *kernel)
        yield node("ConvTranspose", fed(*shape), w, weights(filters), **window(kernel, **settings))
    same = window((3, 3))
    yield node("Conv", fed(1, 64, 28, 28), fed(64, 64, 3, 3), **same)
    yield node("Conv", fed(1, 256, 29, 29), fed(256, 1, 5, 5), group=256)
    half = (fed(1, 32, 28, 28, dtype=np.float16), weights(32, 32, 3, 3, dtype=np.float16))
    yield node("Conv", *half, tolerance=2e-3, **same)
    yield node("ms.FusedConv", fed(1, 32, 28, 28), weights(32, 32, 3, 3), activation="Relu", **same)
    yield node("DeformConv", fed(1, 64, 28, 28), weights(64, 64, 3, 3), fed(1, 18, 28, 28), **same)
    yield node("Col2Im", fed(1, 32 * 9, 48 * 48), [48, 48], [3, 3], **same)
    yield node("Col2Im", fed(1, 512, 400), [1, 51584], [1, 512], strides=[1, 128])
    causal = (fed(1, 1024, 128), weights(1024, 1, 4), weights(1024))
    yield node("CausalConvWithState", *causal, outputs=2, opset=27)
    yield node("ms.CausalConvWithState", *causal, outputs=2)
    zero = np.uint8(128)
    for shape, w, settings in [
        ((1, 64, 56, 56), signed_weights(64, 64, 3, 3), same),
        ((1, 64, 56, 56), signed_weights(128, 64, 1, 1), {}),
        ((1, 3, 224, 224), signed_weights(32, 3, 3, 3), window((3, 3), 2)),
        ((1, 96, 56, 56), signed_weights(96, 1, 3, 3), same | {"group": 96}),
    ]:
        inputs = (codes(*shape), 0.02, zero, w, 0.01, np.int8(0), 0.5, zero)
        yield node("QLinearConv", *inputs, tolerance=0.01, **settings)
    inputs = (codes(1, 28, 28, 64), 0.02, zero, signed_weights(64, 64, 3, 3), 0.01, np.int8(0))
    yield node("ms.QLinearConv", *inputs, 0.5, zero, channels_last=1, tolerance=0.01, **same)
    yield node("ConvInteger", codes(1, 64, 28, 28), fixed(codes(64, 64, 3, 3)), zero, zero, **same)


def pools() -> Iterator[Case]:
    for op in ("MaxPool", "AveragePool"):
        for shape, kernel, settings in POOLS:
            yield node(op, fed(*shape), kernel_shape=kernel, **window(kernel, **settings))
    x, halves = (1, 64, 64, 64), {"kernel_shape": [2, 2], "strides": [2, 2]}
    with_indices = node("MaxPool", fed(*x), outputs=2, **halves)
    with_indices.label += ", with indices"
    yield with_indices
    yield node("MaxPool", codes(*x), **halves)
    yield node("LpPool", fed(*x), opset=21, **halves)
    yield node("MaxUnpool", fed(1, 64, 32, 32), indices(64**3, 1, 64, 32, 32), opset=21, **halves)
    for op in ("GlobalAveragePool", "GlobalMaxPool"):
        yield from (node(op, fed(*shape)) for shape in (x, (8, 1024, 7, 7), (8, 256, 256)))
    yield node("GlobalLpPool", fed(*x), opset=21)
    codings = 2 * (0.02, np.uint8(128))
    yield node("ms.QLinearAveragePool", codes(*x), *codings, tolerance=0.01, **halves)
    yield node("ms.QLinearGlobalAveragePool", codes(8, 1024, 7, 7), *codings, tolerance=0.01)


def between_convolutions() -> Iterator[Case]:
    for shape in ((1, 32, 96, 96), (1, 16, 24, 24, 24)):
        width = shape[1]
        inputs = {"x": fed(*shape), "w": weights(width, width, *(len(shape) - 2) * [1])}
        for op, form in (("InstanceNormalization", ""), ("GroupNormalization", "<num_groups = 4>")):
            body = f"a = Conv(x, w) n = {op}{form}(a, v, v) r = Relu(n) y = Conv(r, w)"
            label = f"{op} {inputs['x']} between convolutions"
            yield Case(label, body, inputs | {"v": weights(width)})


def cases() -> Iterator[Case]:
    for part in (convolutions, pools, between_convolutions):
        yield from part()
