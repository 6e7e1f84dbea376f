"""Sequences and optionals."""

import numpy as np
import pytest
from onward.errors import InvalidArgument

from support.container_nodes import assert_same, compare, compare_model, run, strings
from support.helpers import floats, load, parse

ITEMS = [np.full((2, n), n, np.float32) for n in (1, 0, 3)]


@pytest.mark.parametrize("position", [-3, -1, 0, 2])
def test_positions(position):
    compare("SequenceAt", [ITEMS, np.array(position)])
    compare("SequenceErase", [ITEMS, np.array(position, np.int32)])
    compare("SequenceInsert", [ITEMS, ITEMS[0], np.array(position)])


def test_default_positions():
    compare("SequenceErase", [ITEMS])
    compare("SequenceInsert", [ITEMS, ITEMS[0]])
    compare("SequenceLength", [ITEMS])
    compare("SequenceConstruct", ITEMS)


@pytest.mark.parametrize("split", [[], [np.array(2)], [np.array(9)], [np.array([1, 0, 4])]])
def test_split(rng, split):
    compare("SplitToSequence", [floats(rng, 2, 5, 3), *split], axis=-2, keepdims=len(split))
    compare("SplitToSequence", [strings(*"abcde"), *split])


def test_concat(rng):
    compare("ConcatFromSequence", [ITEMS], axis=-1)
    for axis in range(-3, 3):
        compare("ConcatFromSequence", [list(floats(rng, 4, 2, 3))], axis=axis, new_axis=1)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("SequenceAt", [ITEMS, np.array(3)], {}, "outside a sequence of length 3"),
        ("SequenceErase", [ITEMS, np.array(-(2**63))], {}, "outside"),
        ("SequenceInsert", [ITEMS, ITEMS[0], np.array(4)], {}, "outside"),
        ("SplitToSequence", [ITEMS[2], np.array(0)], {}, "positive"),
        ("SplitToSequence", [ITEMS[2], np.array([3, -1])], {}, "add up to 2"),
        ("SplitToSequence", [np.empty((2**40, 0), np.float32)], {}, "empty tensor"),
        ("ConcatFromSequence", [ITEMS], {"axis": 0}, "shapes to agree"),
        ("ConcatFromSequence", [ITEMS], {"axis": 1, "new_axis": 1}, "shapes to agree"),
    ],
)
def test_bad_input(op, inputs, attributes, message):
    with pytest.raises(InvalidArgument, match=message):
        run(op, inputs, **attributes)


def test_sequence_map(rng):
    model = parse(
        """(seq(float[2]) a, seq(float[2]) b, float[2] c, float[2] outer) => (seq(float[2]) y) {
          y = SequenceMap(a, b, c)
          <body = each (float[2] p, float[2] q, float[2] r) => (float[2] s) {
            t = Mul(p, q)
            s = Sum(t, r, outer)
          }>
        }"""
    )
    a, b = list(floats(rng, 3, 2)), list(floats(rng, 3, 2))
    inputs = {"a": a, "b": b, "c": a[0], "outer": b[0]}
    compare_model(model, inputs)
    assert load(model).run(None, inputs | {"a": [], "b": []}) == [[]]
    for name in "ab":
        with pytest.raises(InvalidArgument, match="outside a sequence of length 2"):
            load(model).run(None, inputs | {name: a[:2]})


def test_outputs_do_not_share_memory_with_inputs():
    first, second = run("SequenceConstruct", [ITEMS[0], ITEMS[0]])[0]
    assert not np.shares_memory(first, ITEMS[0])
    assert not np.shares_memory(first, second)


def test_optionals(rng):
    x = floats(rng, 2)
    has = load(parse("(optional(float[2]) x) => (bool y) { y = OptionalHasElement(x) }", 18))
    assert has.run(None, {"x": x})[0]
    assert not has.run(None, {})[0]
    get = load(parse("(optional(float[2]) x) => (float[2] y) { y = OptionalGetElement(x) }", 18))
    assert_same(get.run(None, {"x": x}), [x])
    with pytest.raises(InvalidArgument, match="empty"):
        get.run(None, {"x": None})


def test_a_loop_edits_a_sequence_as_a_list_would(rng):
    """Each trip inserts its number, and perhaps erases an item. The earlier sequence is kept."""
    model = parse(
        """(int64 n, int64[n] places, int64[n] erased) => (int64[] y, int64[] before) {
          empty = SequenceEmpty<dtype = 7>()
          last, previous = Loop(n, "", empty, empty) <body = b (int64 i, bool c,
              seq(int64) s, seq(int64) unused) => (bool c2, seq(int64) next, seq(int64) kept) {
            c2 = Identity(c) kept = Identity(s) p = Gather(places, i) e = Gather(erased, i)
            longer = SequenceInsert(s, i, p) erases = GreaterOrEqual(e, zero)
            next = If(erases) <
              then_branch = t () => (seq(int64) a) { a = SequenceErase(longer, e) },
              else_branch = f () => (seq(int64) z) { z = Identity(longer) }> }>
          y = ConcatFromSequence<axis = 0, new_axis = 1>(last)
          before = ConcatFromSequence<axis = 0, new_axis = 1>(previous)
        }""",
        zero=0,
    )
    items, places, erased = [], [], []
    for trip in range(3000):
        before = list(items)
        places.append(rng.choice([0, len(items), rng.integers(len(items) + 1)]))
        items.insert(places[-1], trip)
        erased.append(rng.integers(len(items)) if rng.random() < 0.4 else -1)
        if erased[-1] >= 0:
            del items[erased[-1]]
    inputs = {"n": np.array(3000), "places": np.array(places), "erased": np.array(erased)}
    assert [y.tolist() for y in load(model).run(None, inputs)] == [items, before]


def test_a_long_sequence_is_built_and_mapped():
    model = parse(
        """(int64 n) => (int64[] y) {
          empty = SequenceEmpty<dtype = 7>()
          all = Loop(n, "", empty) <body = b (int64 i, bool c, seq(int64) s) =>
            (bool c2, seq(int64) longer) { c2 = Identity(c) longer = SequenceInsert(s, i) }>
          negated = SequenceMap(all) <body = each (int64 p) => (int64 q) { q = Neg(p) }>
          y = ConcatFromSequence<axis = 0, new_axis = 1>(negated)
        }"""
    )
    np.testing.assert_array_equal(
        load(model).run(None, {"n": np.array(50_000)}), [-np.arange(50_000)]
    )
