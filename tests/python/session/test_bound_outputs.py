"""When a run writes a bound output straight into the caller's memory, and when it copies.

Each model ends with a Gather, which fails for a bad index after all else has been computed. Only an
output that was written straight into its memory is there after such a run.
"""

import numpy as np
import pytest
from onward import OrtValue, errors

from support.helpers import f32, load, parse, run_onnxruntime

X = f32([1, -2, 3, -4])
GOOD, BAD = np.array(0), np.array(99)


def model_of(nodes, outputs="y", inputs="float[n] x", **weights):
    ports = ", ".join(f"float[] {name}" for name in outputs.split())
    graph = f"({inputs}, int64 i) => ({ports}, float[] last) {{ {nodes} last = Gather(y, i) }}"
    return parse(graph, **weights)


def run(session, inputs, targets):
    """Binds the arrays by their addresses, so that nothing copies them on the way."""
    binding = session.io_binding()
    for name, value in inputs.items():
        binding.bind_cpu_input(name, value)
    for name, array in targets.items():
        binding.bind_output(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
    session.run_with_iobinding(binding)


def written_straight(model, targets, inputs=None):
    """Names the targets that a failing run writes, and checks that a good run fills them all."""
    session, inputs = load(model), inputs or {"x": X}
    names = [port.name for port in session.get_outputs()]
    expected = dict(zip(names, run_onnxruntime(model, inputs | {"i": GOOD}), strict=True))
    before = {name: array.copy() for name, array in targets.items()}
    with pytest.raises(errors.InvalidArgument, match="99"):
        run(session, inputs | {"i": BAD}, targets)
    written = [name for name, array in targets.items() if (array != before[name]).any()]
    run(session, inputs | {"i": GOOD}, targets)
    for name, array in targets.items():
        np.testing.assert_array_equal(array, expected[name], err_msg=name)
    return written


def zeros(*names, shape=4):
    return {name: np.zeros(shape, np.float32) for name in names}


def test_outputs_that_fit_are_written_straight():
    model = model_of("z = Abs(x) y = Neg(z)", "y z")
    assert written_straight(model, zeros("y", "z")) == ["y", "z"]


def test_a_reshaped_output_is_written_straight():
    model = model_of("a = Neg(x) y = Reshape(a, s)", s=np.array([2, 2]))
    assert written_straight(model, zeros("y", shape=(2, 2))) == ["y"]


def test_neighbours_in_one_array_are_written_straight_and_nothing_beside_them():
    memory = f32([7, *X, 0, 0, 0, 0, 0, 0, 0, 0, 7])
    targets = {"y": memory[5:9], "z": memory[9:13]}
    model = model_of("z = Abs(x) y = Neg(z)", "y z")
    assert written_straight(model, targets, {"x": memory[1:5]}) == ["y", "z"]
    assert memory[[0, 1, 2, 3, 4, 13]].tolist() == [7, *X, 7]


def test_an_output_that_is_written_straight_takes_none_of_the_sessions_memory():
    x = np.ones(1 << 18, np.float32)
    model = parse("(float[n] x) => (float[n] y, float[n] z) { y = Neg(x) z = Abs(x) }")
    session, targets = load(model, memory_limit=3 << 19), zeros("y", "z", shape=x.shape)
    with pytest.raises(errors.Fail, match="memory_limit"):
        session.run(None, {"x": x})
    run(session, {"x": x}, targets)
    assert (targets["y"] == -1).all()
    assert (targets["z"] == 1).all()


@pytest.mark.parametrize("shift", [-1, 0, 3])
def test_all_are_copied_if_one_overlaps_an_input(shift):
    memory = f32([0, *X, 0, 0, 0])
    targets = {"y": memory[1 + shift : 5 + shift], **zeros("z")}
    model = model_of("y = Neg(x) z = Gather(x, back)", "y z", back=np.array([3, 2, 1, 0]))
    assert written_straight(model, targets, {"x": memory[1:5]}) == []


def test_an_item_of_a_sequence_counts_as_an_input():
    model = model_of("x = SequenceAt(s, k) y = Neg(x)", inputs="seq(float[n]) s", k=np.array(1))
    item = X.copy()
    assert written_straight(model, zeros("y"), {"s": [X, item]}) == ["y"]
    assert written_straight(model, {"y": item}, {"s": [X, item]}) == []


def test_of_two_outputs_that_overlap_the_later_bound_wins():
    session, memory = load(model_of("z = Abs(x) y = Neg(z)", "y z")), np.zeros(6, np.float32)
    targets = {"y": memory[:4], "z": memory[2:]}
    with pytest.raises(errors.InvalidArgument, match="99"):
        run(session, {"x": X, "i": BAD}, targets)
    assert not memory.any()
    run(session, {"x": X, "i": GOOD}, targets)
    assert memory.tolist() == [-1, -2, 1, 2, 3, 4]


def test_two_inputs_can_trade_places():
    model = parse(
        "(float[4] a, float[4] b) => (float[4] y, float[4] z) { y = Identity(a) z = Identity(b) }"
    )
    a, b = X.copy(), 2 * X
    run(load(model), {"a": a, "b": b}, {"y": b, "z": a})
    assert (a.tolist(), b.tolist()) == ((2 * X).tolist(), X.tolist())


def test_a_view_of_an_input_and_a_constant_are_copied():
    model = model_of("v = Identity(x) c = Identity(w) y = Neg(x)", "y v c", w=2 * X)
    assert written_straight(model, zeros("y", "v", "c")) == ["y"]


def test_a_value_that_two_outputs_share_is_written_once_and_copied_once():
    model = model_of("y = Neg(x) z = Identity(y)", "y z")
    assert len(written_straight(model, zeros("y", "z"))) == 1


def test_an_unbound_twin_gets_memory_of_its_own():
    session, y = load(model_of("y = Neg(x) z = Identity(y)", "y z")), np.zeros_like(X)
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_cpu_input("i", GOOD)
    binding.bind_ortvalue_output("y", OrtValue.ortvalue_from_numpy(y))
    binding.bind_output("z")
    session.run_with_iobinding(binding)
    y[:] = 0
    assert binding.get_outputs()[1].numpy().tolist() == (-X).tolist()


DATA_DEPENDENT = "z = Neg(x) p = Greater(z, zero) k = Compress(z, p) y = Neg(k)"


def test_what_comes_before_a_shape_that_depends_on_data_is_copied():
    model = model_of(DATA_DEPENDENT, "y z", zero=f32(0))
    assert written_straight(model, zeros("z") | zeros("y", shape=2)) == ["y"]


@pytest.mark.parametrize(
    "targets",
    [
        zeros("z") | zeros("y", shape=3),
        zeros("z", shape=5) | zeros("y", shape=2),
        zeros("z", shape=(1, 4)) | zeros("y", shape=2),
        zeros("z") | {"y": np.zeros(2, np.int32)},
    ],
    ids=["late", "early", "rank", "type"],
)
def test_a_misfit_writes_nothing(targets):
    session = load(model_of(DATA_DEPENDENT, "y z", zero=f32(0)))
    with pytest.raises(errors.InvalidArgument, match="but is bound to a tensor"):
        run(session, {"x": X, "i": GOOD}, targets)
    assert not any(array.any() for array in targets.values())


def test_misaligned_memory_is_copied():
    y = np.zeros(17, np.uint8)[1:].view(np.float32)
    model = model_of("z = Abs(x) y = Neg(z)", "y z")
    assert written_straight(model, {"y": y, **zeros("z")}) == ["z"]


def test_a_strided_array_stays_as_it_was_and_its_value_gets_the_output():
    session, memory = load(parse("(float[n] x) => (float[n] y) { y = Neg(x) }")), f32([0] * 8)
    binding, value = session.io_binding(), OrtValue.ortvalue_from_numpy(memory[::2])
    binding.bind_cpu_input("x", X)
    binding.bind_ortvalue_output("y", value)
    session.run_with_iobinding(binding)
    assert (value.numpy().tolist(), memory.any()) == ((-X).tolist(), False)
    with pytest.raises(errors.InvalidArgument, match="to be contiguous"):
        binding.bind_ortvalue_output("y", OrtValue(memory[::2]))


def test_strings_are_copied():
    session = load(parse("(string[2] x) => (string[4] y) { y = Concat<axis = 0>(x, x) }"))
    binding, y = session.io_binding(), OrtValue.ortvalue_from_shape_and_type([4], str)
    binding.bind_cpu_input("x", ["a", "ü"])
    binding.bind_ortvalue_output("y", y)
    session.run_with_iobinding(binding)
    assert y.numpy().tolist() == ["a", "ü", "a", "ü"]


def test_a_sequence_fits_no_tensor():
    session = load(parse("(float[4] x) => (seq(float[4]) y) { y = SequenceConstruct(x) }"))
    with pytest.raises(errors.InvalidArgument, match="'y' is a sequence, but is bound to a tensor"):
        run(session, {"x": X}, zeros("y"))


def appending(more="", outputs=""):
    """Return a session that writes a row into a cache, after a Pad that adds nothing to it."""
    graph = f"""(float[1, n, 2] past, float[1, 1, 2] row, int64[1] at, int64 i)
        => (float[1, n, 2] y, float[] last {outputs}) {{
        none = Sub(at, at)
        pads = Expand(none, six)
        roomy = Pad(past, pads)
        y = TensorScatter(roomy, row, at)
        last = Gather(y, i) {more} }}"""
    return load(parse(graph, 24, six=np.array([6])))


def append(session, cache, targets, i=GOOD):
    run(session, {"past": cache, "row": f32([[[7, 8]]]), "at": np.array([1]), "i": i}, targets)


def test_a_cache_that_is_bound_to_itself_gains_its_row_in_place():
    cache = f32([[[1, 2], [0, 0], [0, 0]]])
    with pytest.raises(errors.InvalidArgument, match="99"):
        append(appending(), cache, {"y": cache}, BAD)
    assert cache.tolist() == [[[1, 2], [7, 8], [0, 0]]]


@pytest.mark.parametrize("reader", ["Identity(past)", "Sub(y, past)"])
def test_a_cache_is_copied_if_its_past_is_needed_later(reader):
    cache, targets = f32([[[1, 2], [3, 4]]]), zeros("z", shape=(1, 2, 2))
    append(appending(f"z = {reader}", ", float[] z"), cache, {"y": cache, **targets})
    assert cache.tolist() == [[[1, 2], [7, 8]]]
    assert targets["z"][0, 1].tolist() == ([3, 4] if "Identity" in reader else [4, 4])


def test_a_cache_gains_nothing_if_another_output_does_not_fit():
    cache = f32([[[1, 2], [3, 4]]])
    with pytest.raises(errors.InvalidArgument, match="'last' is a"):
        append(appending(), cache, {"y": cache, **zeros("last", shape=9)})
    assert cache.tolist() == [[[1, 2], [3, 4]]]
