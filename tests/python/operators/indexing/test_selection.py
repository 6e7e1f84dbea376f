"""TopK, ArgMax and ArgMin along every kind of axis, against NumPy's stable sort."""

import itertools

import numpy as np
import pytest

from support.container_nodes import run

SHAPES = [((3, 5000), 1), ((700, 8), 1), ((2, 21, 300), 1), ((40, 70), 0), ((1, 1), 1)]


def with_ties(rng, shape, dtype):
    return rng.integers(0 if dtype == "uint8" else -40, 40, shape).astype(dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int64", "uint8"])
@pytest.mark.parametrize(("shape", "axis"), SHAPES)
def test_top_k_takes_the_first_of_equals(rng, dtype, shape, axis):
    x = with_ties(rng, shape, dtype)
    for largest in (0, 1):
        order = np.argsort(x.astype(float) * (-1 if largest else 1), axis, kind="stable")
        for k in {1, min(3, shape[axis]), shape[axis] // 2, shape[axis]}:
            values, indices = run("TopK", [x, np.array([k])], 2, axis=axis, largest=largest)
            np.testing.assert_array_equal(indices, order.take(range(k), axis))
            np.testing.assert_array_equal(values, np.take_along_axis(x, indices, axis))


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_top_k_of_rising_falling_random_and_extreme_lines(rng, dtype):
    limits, rising = np.iinfo(dtype), np.arange(1500)
    ends = [np.full(1500, limits.min), np.full(1500, limits.max)]
    x = np.array([rising, -rising, rng.integers(limits.min, limits.max, 1500), *ends], dtype)
    for largest, k in itertools.product((0, 1), (1, 5, 20)):
        _, indices = run("TopK", [x, np.array([k])], 2, largest=largest)
        order = np.argsort(~x if largest else x, kind="stable")
        np.testing.assert_array_equal(indices, order[:, :k])


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "uint8"])
@pytest.mark.parametrize(("shape", "axis"), SHAPES)
def test_arg_extremes_take_the_first_or_last_of_equals(rng, dtype, shape, axis):
    x = with_ties(rng, shape, dtype)
    if x.dtype.kind == "f":
        x[rng.random(shape) < 0.1] *= -1  # Zeros of either sign are equal.
    for op, find in (("ArgMax", np.argmax), ("ArgMin", np.argmin)):
        (first,) = run(op, [x], axis=axis, keepdims=0)
        (last,) = run(op, [x], axis=axis, keepdims=0, select_last_index=1)
        np.testing.assert_array_equal(first, find(x, axis))
        np.testing.assert_array_equal(last, shape[axis] - 1 - find(np.flip(x, axis), axis))
