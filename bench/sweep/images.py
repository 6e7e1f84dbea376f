"""Operators that resample images, and those of signals."""

from collections.abc import Iterator

import numpy as np

from sweep.case import Case, codes, fed, indices, node, positive, weights


def resampling() -> Iterator[Case]:
    for x, sizes, modes in [
        (fed(1, 128, 32, 32), [64, 64], ("nearest", "linear", "cubic")),
        (fed(1, 21, 32, 32), [256, 256], ("nearest", "linear")),
        (fed(1, 3, 480, 640), [224, 224], ("nearest", "linear", "cubic")),
        (codes(1, 3, 480, 640), [224, 224], ("nearest", "linear")),
        (fed(1, 64, 1000), [4000], ("nearest", "linear")),
        (fed(1, 8, 16, 16, 16), [32, 32, 32], ("nearest", "linear")),
    ]:
        for mode in modes:
            yield node("Resize", x, None, None, [*x.shape[:2], *sizes], mode=mode, tolerance=0.01)
    for x in (fed(1, 480, 640, 3), codes(1, 480, 640, 3)):
        yield node("Resize", x, None, None, [1, 224, 224, 3], mode="linear", tolerance=0.01)
    smooth = {"mode": "linear", "antialias": 1}
    yield node("Resize", fed(1, 3, 480, 640), None, None, [1, 3, 224, 224], **smooth)
    for x, points, settings in [
        ((1, 3, 256, 256), (256, 256), {}),
        ((1, 64, 48, 48), (48, 48), {"padding_mode": "border", "align_corners": 1}),
        ((8, 32, 40, 40), (300, 4), {}),
        ((2048, 1, 32, 32), (9, 9), {"align_corners": 1}),
        ((1, 3, 128, 128), (128, 128), {"mode": "nearest"}),
        ((1, 3, 128, 128), (128, 128), {"mode": "cubic", "padding_mode": "reflection"}),
        ((1, 4, 24, 24, 24), (24, 24, 24), {}),
    ]:
        grid = fed(x[0], *points, len(points), low=-1.05, high=1.05)
        yield node("GridSample", fed(*x), grid, **settings)
    yield node("AffineGrid", fed(4, 2, 3), [4, 3, 128, 128])
    corners = np.sort(np.random.default_rng(0).uniform(0, 49, (32, 2, 2)), 1).reshape(32, 4)
    regions = (fed(1, 128, 50, 50), corners.astype(np.float32), indices(1, 32))
    for ratio in (0, 2):
        yield node(
            "RoiAlign", *regions, output_height=7, output_width=7, sampling_ratio=ratio, opset=21
        )
    boxes = np.pad(corners, ((0, 0), (1, 0))).astype(np.float32)
    yield node("MaxRoiPool", regions[0], boxes, pooled_shape=[7, 7], opset=21)


def signals() -> Iterator[Case]:
    yield node("DFT", fed(100, 512, 1), onesided=1)
    yield node("DFT", fed(100, 400, 2))
    yield node("DFT", fed(1, 16384, 2), inverse=1)
    yield node("STFT", fed(1, 16000, 1), 160, weights(400))
    yield node("STFT", fed(1, 48000, 1), 256, weights(1024))
    size = fed(low=2048, high=2048, dtype=np.int64)
    yield from (node(f"{name}Window", size) for name in ("Blackman", "Hamming", "Hann"))
    yield node("MelWeightMatrix", 80, size, 16000, positive(), 8000.0)


def cases() -> Iterator[Case]:
    yield from resampling()
    yield from signals()
