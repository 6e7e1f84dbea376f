"""Operators that move, select or sort elements, and those of sequences and control flow."""

from collections.abc import Iterator

import ml_dtypes
import numpy as np

from sweep.case import Case, codes, fed, fixed, flags, indices, node, positive, weights

MAP = (1, 64, 64, 64)
PHOTO = (1, 3, 512, 512)
END = 1 << 30


def by_position() -> Iterator[Case]:
    for x, order in [
        (fed(*MAP), [0, 2, 3, 1]),
        (fed(*PHOTO), [0, 2, 3, 1]),
        (fed(1, 512, 512, 3), [0, 3, 1, 2]),
        (codes(*PHOTO), [0, 2, 3, 1]),
        (codes(1, 512, 512, 3), [0, 3, 1, 2]),
        (codes(*MAP), [0, 2, 3, 1]),
        (fed(1, 4, 256, 256), [0, 2, 3, 1]),
        (fed(1, 256, 256, 2), [0, 3, 1, 2]),
        (fed(1, 256, 12, 64), [0, 2, 1, 3]),
        (fed(1, 256, 12, 64), [0, 2, 3, 1]),
        (fed(1, 256, 12, 64, dtype=np.float16), [0, 2, 3, 1]),
        (fed(1024, 1024), [1, 0]),
        (fed(500, 500, dtype=np.float64), [1, 0]),
        (fed(1, 84, 8400), [0, 2, 1]),
        (fed(4096, 8, 8), [0, 2, 1]),
        (fed(1, 8, 7, 8, 7, 96), [0, 1, 3, 2, 4, 5]),
        (fed(1, 16, 32, 32, 32), [0, 2, 3, 4, 1]),
    ]:
        yield node("Transpose", x, perm=order)
    for mode in ("constant", "reflect", "edge", "wrap"):
        yield node("Pad", fed(*MAP), [0, 0, 1, 1, 0, 0, 1, 1], mode=mode)
    yield node("Pad", fed(*PHOTO), [0, 0, 4, 4, 0, 0, 4, 4], mode="reflect")
    yield node("Pad", fed(1, 256, 256, 3), [0, 2, 2, 0, 0, 2, 2, 0])
    yield node("Pad", fed(1, 256, 256, 3), [0, 0, 0, 0, 0, 0, 0, 1])
    yield node("Pad", fed(1, 512, 14, 14), [0, 0, 0, 0, 0, 0, 1, 1])
    yield node("Pad", fed(1, 1, 480_000), [0, 0, 200, 0, 0, 200], mode="reflect")
    yield node("Pad", fed(1, 16, 24, 24, 24), [0, 0, 1, 1, 1, 0, 0, 1, 1, 1])
    for shape, axis, count in [(MAP, 1, 2), (MAP, 3, 2), ((50000, 1), 1, 4), ((1024, 16), 1, 26)]:
        yield node("Concat", *count * [fed(*shape)], axis=axis)
    yield node("Concat", fed(1, 8, 1000, 64), fed(1, 8, 1, 64), axis=2)
    for shape, axis, count in [(MAP, 1, 2), ((1, 256, 2304), 2, 3), ((50000, 4), 1, 4)]:
        yield node("Split", fed(*shape), axis=axis, num_outputs=count, outputs=count)
    yield node("Slice", fed(1, 128, 64, 64), [16], [112], [1])
    yield node("Slice", fed(1, 32, 256, 64), [32], [END], [3])
    yield node("Slice", fed(*PHOTO), [0, 1], [END, END], [2, 3], [2, 2])
    yield node("Slice", fed(1, 25200, 85), [0], [4], [2])
    yield node("Slice", fed(1, 512, 512, 3), [-1], [-END], [3], [-1])
    yield node("Slice", fed(1, 64, 4096), [-1], [-END], [2], [-1])
    yield node("DynamicSlice", fed(1, 128, 64, 64), [16], [112], [1], opset=9)
    yield node("Expand", fed(1, 64, 1, 1), list(MAP))
    yield node("Expand", fed(1, 8, 1, 256, 64), [1, 8, 4, 256, 64])
    yield node("Expand", indices(99, 1, 50000, 1), [1, 50000, 4])
    yield node("Tile", fed(1, 64, 32, 32), [1, 1, 2, 2])
    yield node("Tile", fed(1, 256), [1024, 1])
    yield node("Tile", fed(50000, 2), [1, 2])
    yield from (node("DepthToSpace", fed(*MAP), blocksize=2, mode=mode) for mode in ("DCR", "CRD"))
    yield node("DepthToSpace", fed(1, 48, 128, 128), blocksize=4, mode="CRD")
    yield node("SpaceToDepth", fed(*PHOTO), blocksize=2)
    yield from (node("Trilu", fed(*shape), upper=0) for shape in ((1024, 1024), (64, 64, 64)))
    yield node("Trilu", flags(1024, 1024))
    yield node("CenterCropPad", fed(512, 512, 3), [448, 448], axes=[0, 1])
    yield node("Crop", fed(*PHOTO), border=[8, 8, 8, 8], opset=9)
    yield node("ImageScaler", fed(*PHOTO), scale=0.5, bias=[1.0, 2.0, 3.0], opset=9)
    yield node("ReverseSequence", fed(128, 16, 256), fed(16, low=64, high=128, dtype=np.int64))
    yield from (node(op, fed(*MAP)) for op in ("Flatten", "Identity", "Shape", "Size", "Squeeze"))
    yield node("Reshape", fed(*MAP), [64, -1])
    yield node("Unsqueeze", fed(*MAP), [0])


def by_index() -> Iterator[Case]:
    yield node("Gather", weights(30000, 384), indices(30000, 8, 128))
    yield node("Gather", weights(30000, 16), indices(30000, 1024, 26))
    yield node("Gather", fed(100_000), indices(100_000, 100_000))
    yield node("Gather", fed(*MAP), indices(64, 64), axis=1)
    yield node("Gather", fed(512, 1024), indices(1024, 256), axis=1)
    yield node("Gather", fed(100_000, 4), 2, axis=1)
    yield node("GatherElements", fed(12, 128, 512), indices(512, 12, 128, 128), axis=2)
    yield node("GatherElements", fed(1, 8400, 256), indices(8400, 1, 300, 256), axis=1)
    yield node("GatherElements", fed(50000, 8), indices(8, 50000, 1), axis=1)
    yield node("GatherND", fed(128, 128, 64), indices(128, 4096, 2))
    yield node("GatherND", fed(64, 64, 64), indices(64, 50000, 3))
    table = (fixed(indices(16, 30000, 384, dtype=ml_dtypes.uint4)), indices(30000, 8, 128))
    yield node("ms.GatherBlockQuantized", *table, weights(30000, 12), block_size=32)
    for kind in ("none", "add", "max"):
        scattered = (fed(128, 1024), indices(1024, 128, 512), fed(128, 512))
        yield node("ScatterElements", *scattered, axis=1, reduction=kind)
    yield node(
        "ScatterElements", fed(2000, 64), indices(2000, 4000, 64), fed(4000, 64), reduction="add"
    )
    # The peer's threads race for rows that are named twice.
    yield node("ScatterND", fed(4096, 128), indices(4096, 1024, 1), fed(1024, 128), tolerance=None)
    yield node("ScatterND", fed(64, 64, 64), indices(64, 50000, 3), fed(50000), tolerance=None)
    yield node("TensorScatter", fed(1, 8, 1024, 64), fed(1, 8, 16, 64), [100], opset=24)
    yield node("OneHot", indices(1000, 256), 1000, [0.0, 1.0])
    yield node("OneHot", indices(8, 1, 256, 256), 8, [0.0, 1.0], axis=1)
    yield node("Compress", fed(8400, 84), flags(8400), axis=0)
    yield node("Compress", fed(200_000), flags(200_000))


def by_value() -> Iterator[Case]:
    for shape, k, axis in [
        ((1, 128_000), 50, 1),
        ((1, 24000), 300, 1),
        ((256, 1000), 5, 1),
        ((256, 1000), 1, 1),
        ((4096, 8), 2, 1),
        ((1024, 64), 8, 1),
        ((512, 512), 20, 1),
        ((1, 32000), 32000, 1),
        ((1, 21, 64, 64), 3, 1),
    ]:
        yield node("TopK", fed(*shape), [k], axis=axis, outputs=2)
    yield node("TopK", fed(64, 5000, dtype=np.float64), [5], largest=0, outputs=2)
    yield node("NonZero", flags(512, 512))
    yield node("NonZero", fed(1, 200_000, low=-9, high=0.1, dtype=bool))
    yield node("Unique", indices(1000, 20000), outputs=4)
    for classes, least in ((80, 0.89), (1, 0.5)):
        boxes = (fed(1, 8400, 4, low=20, high=600), positive(1, classes, 8400))
        yield node("NonMaxSuppression", *boxes, [100], [0.5], [least], center_point_box=1)


def control() -> Iterator[Case]:
    x = {"x": fed(64, 64, 64)}
    for label, body in {
        "SplitToSequence and back": "s = SplitToSequence(x) y = ConcatFromSequence<axis = 0>(s)",
        "SequenceInsert and others": """e = SequenceEmpty() c = SequenceConstruct(x, x)
            s = SequenceInsert(e, x) t = SequenceErase(c) n = SequenceLength(t)
            a = SequenceAt(c, n) b = ConcatFromSequence<axis = 0>(s) y = Add(a, b)""",
        "SequenceMap": """s = SplitToSequence(x)
            t = SequenceMap<body = b (float[1, 64, 64] u) => (float[1, 64, 64] v) {
                v = Tanh(u) }>(s)
            y = ConcatFromSequence<axis = 0>(t)""",
        "Optional, If and others": """o = Optional(x) has = OptionalHasElement(o)
            v = OptionalGetElement(o)
            y = If<then_branch = t () => (float[] u) { u = Relu(v) },
                   else_branch = e () => (float[] w) { w = Neg(x) }>(has)""",
    }.items():
        yield Case(label, body, x)
    step = "p = MatMul(h, w) q = Add(p, u) next = Tanh(q) each = Identity(next)"
    state = {"start": fed(8, 64), "w": weights(64, 64)}
    yield Case(
        "Scan of 200 steps",
        f"""last, y = Scan<num_scan_inputs = 1, body = b (float[8, 64] h, float[8, 64] u) =>
            (float[8, 64] next, float[8, 64] each) {{ {step} }}>(start, x)""",
        state | {"x": fed(200, 8, 64)},
    )
    yield Case(
        "Loop of 200 steps",
        f"""last, y = Loop<body = b (int64 i, bool go, float[8, 64] h) =>
            (bool more, float[8, 64] next, float[8, 64] each) {{ more = Identity(go) {step} }}
            >(n, yes, start)""",
        state | {"u": fed(8, 64), "n": 200, "yes": True},
    )


def cases() -> Iterator[Case]:
    for part in (by_position, by_index, by_value, control):
        yield from part()
