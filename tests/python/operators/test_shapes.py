"""What is inferred about shapes holds for every input, and misfits are told in the file's terms."""

import itertools

import numpy as np
import pytest
from onward import errors

from support.helpers import LEVELS, assert_close, f32, floats, load, parse, run_onnxruntime


@pytest.mark.parametrize("level", LEVELS)
def test_a_computed_zero_copies_the_inputs_size(level):
    model = parse(
        """(float[a, b] x, float[c, d] e) => (int64[] y) {
          s = Shape(e) r = Reshape(x, s) y = Shape(r) }"""
    )
    inputs = {"x": f32(np.ones((2, 3))), "e": f32(np.ones((0, 3)))}
    assert load(model, level).run(None, inputs)[0].tolist() == [2, 3]


@pytest.mark.parametrize("allowzero", [0, 1])
@pytest.mark.parametrize(
    "sizes",
    [
        *("a, b, c", "b, a, c", "a, rest", "c, rest, a", "ab, c", "ab, rest", "twice, rest"),
        *("rest, c", "rest, a", "b, rest", "c, a, rest"),
    ],
)
def test_optimizing_changes_no_shape_of_a_reshape(sizes, allowzero):
    model = parse(
        f"""(float[p, q, r, 2] x) => (int64[] y, float[] z) {{
          a = Shape<end = 1>(x) b = Shape<start = 1, end = 2>(x) c3 = Shape<start = 2, end = 3>(x)
          c = Add(c3, c3) ab = Mul(a, b) twice = Add(a, a) s = Concat<axis = 0>({sizes})
          v = Reshape<allowzero = {allowzero}>(x, s) y = Shape(v) z = ConstantOfShape(y) }}""",
        rest=[-1],
    )
    plain, optimized = (load(model, level) for level in LEVELS)
    compared = 0
    for shape in itertools.product([0, 1, 3], repeat=3):
        inputs = {"x": np.zeros((*shape, 2), np.float32)}
        try:
            expected = plain.run(None, inputs)
        except errors.InvalidArgument:
            continue
        assert_close(optimized.run(None, inputs), expected)
        compared += 1
    assert compared >= 8


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("declared", ["[n, m, 512]", "[0, 5, 512]", "[]"])
def test_an_empty_batch_keeps_its_other_sizes(level, declared):
    graph = "(float{} x{}) => (float[] y) {{ y = Reshape<allowzero = 1>(x, s) }}"
    x, s = np.zeros((0, 5, 512), np.float32), np.array([0, 8, -1, 64])
    fed = parse(graph.format(declared, ", int64[4] s"))
    expected = run_onnxruntime(fed, {"x": x, "s": s})
    assert_close(load(fed, level).run(None, {"x": x, "s": s}), expected)
    assert_close(load(parse(graph.format(declared, ""), s=s), level).run(None, {"x": x}), expected)


@pytest.mark.parametrize("shape", [(2, 5, 512), (0, 5, 100)])
def test_a_zero_beside_an_inferred_size_must_still_fit(shape):
    model = parse(
        "(float[n, m, k] x) => (float[] y) { y = Reshape<allowzero = 1>(x, s) }", s=[0, 8, -1, 64]
    )
    with pytest.raises(errors.InvalidArgument, match="cannot reshape"):
        load(model).run(None, {"x": np.zeros(shape, np.float32)})


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize(
    ("body", "shape"),
    [
        ("s = Identity(v)", (2, 3)),
        ("s = MatMul(v, w)", (2, 5)),
        ("t = Transpose(x) s = MatMul(t, v)", (3, 3)),
        (
            """s = If(c) <then_branch = a () => (float[] p) { p = Neg(v) },
                          else_branch = b () => (float[] q) { q = Abs(x) }>""",
            (2, 3),
        ),
    ],
)
def test_a_loop_of_no_trips_gives_its_items_shapes(rng, level, body, shape):
    model = parse(
        f"""(int64 n, float[a, b] x) => (float[] last, float[] y) {{
          last, y = Loop(n, "", x) <body = b (int64 i, bool c, float[] v) =>
          (bool c2, float[] v2, float[] s) {{ c2 = Identity(c) v2 = Neg(v) {body} }}> }}""",
        w=floats(rng, 3, 5),
    )
    session, x = load(model, level), floats(rng, 2, 3)
    for trips in (0, 2):
        assert session.run(None, {"n": np.array(trips), "x": x})[1].shape == (trips, *shape)


@pytest.mark.parametrize("level", LEVELS)
def test_a_scan_over_nothing_gives_its_items_shapes(rng, level):
    model = parse(
        """(float[a, b] h, float[t, b] x) => (float[] last, float[] y) {
          last, y = Scan(h, x) <num_scan_inputs = 1, scan_output_axes = [1],
          body = b (float[] v, float[] r) => (float[] v2, float[] s) {
            v2 = Add(v, r) s = Neg(v2) }> }"""
    )
    inputs = {"h": floats(rng, 2, 3), "x": floats(rng, 0, 3)}
    assert load(model, level).run(None, inputs)[1].shape == (2, 0, 3)


@pytest.mark.parametrize(
    ("join", "message"),
    [
        ("Concat<axis = 1>", r"Concat.*'y'.*\[1, 8, 6, 4\] and \[1, 8, 5, 4\] along axis 1"),
        ("Add", r"Add.*'y'.*\[1, 8, 6, 4\] and \[1, 8, 5, 4\]"),
    ],
)
def test_a_misfit_between_images_is_told_with_the_channels_first(rng, join, message):
    """As in YOLO, an image whose size the strides do not divide cannot be joined with itself."""
    model = parse(
        f"""(float[n, 8, h, w] x) => (float[] y) {{
          a = Conv(x, k) b = Conv<strides = [2, 2]>(a, k) u = Resize(b, , scales)
          c = Conv(u, k) y = {join}(c, a) }}""",
        k=floats(rng, 8, 8, 1, 1),
        scales=f32([1, 1, 2, 2]),
    )
    session = load(model)
    with pytest.raises(errors.InvalidArgument, match=message):
        session.run(None, {"x": floats(rng, 1, 8, 5, 4)})
    assert session.run(None, {"x": floats(rng, 1, 8, 6, 4)})[0].shape[2:] == (6, 4)
