"""The random operators, by their statistics. Each bound is five standard deviations or more."""

import numpy as np
import onward
import pytest

from support.helpers import LEVELS, f32, load, parse

COUNT = 200_000


def draw(node, level=LEVELS[1], inputs="", **feed):
    model = parse(f"({inputs}) => (float[] y) {{ {node} }}", opset=22)
    return load(model, level).run(None, feed)[0]


@pytest.mark.parametrize("dtype", [1, 10, 11])
def test_uniform(dtype):
    y = draw(f"y = RandomUniform<shape = [{COUNT}], dtype = {dtype}>()").astype(float)
    assert 0 <= y.min() < y.max() < 1
    assert np.abs(np.histogram(y, 8, (0, 1))[0] / COUNT - 1 / 8).max() < 0.005
    assert abs(np.corrcoef(y[1:], y[:-1])[0, 1]) < 0.015


def test_normal():
    y = draw(f"y = RandomNormal<shape = [{COUNT}], mean = 3.0, scale = 2.0>()")
    assert (y.mean(), y.std()) == pytest.approx((3, 2), abs=0.03)
    assert np.mean(np.abs(y - 3) < 2) == pytest.approx(0.6827, abs=0.006)


def test_bernoulli():
    p = np.tile(f32([0, 0.25, 1]), (COUNT, 1))
    y = draw("y = Bernoulli<dtype = 6>(p)", inputs="float[n, 3] p", p=p)
    assert y.dtype == np.int32
    assert y.mean(axis=0).tolist() == [0, pytest.approx(0.25, abs=0.006), 1]


def test_multinomial():
    logits = f32([[0, -np.inf, np.log(3)]])
    y = draw(f"y = Multinomial<sample_size = {COUNT}>(x)", inputs="float[1, 3] x", x=logits)
    assert (np.bincount(y[0]) / COUNT).tolist() == pytest.approx([0.25, 0, 0.75], abs=0.006)


@pytest.mark.parametrize("level", LEVELS)
def test_dropout_in_training(level):
    model = parse(
        "(float[n] x, float r, bool t) => (float[] y, bool[] m) { y, m = Dropout(x, r, t) }"
    )
    session, x = load(model, level), np.full(COUNT, 3, np.float32)
    y, mask = session.run(None, {"x": x, "r": 0.75, "t": True})
    assert mask.mean() == pytest.approx(0.25, abs=0.006)
    np.testing.assert_array_equal(y, mask * 12)
    np.testing.assert_array_equal(session.run(None, {"x": x, "r": 0.75, "t": False})[0], x)


def test_random_nodes_are_neither_folded_nor_merged():
    session = load(
        parse(
            "() => (float[] a, float[] b)"
            "{ a = RandomNormal<shape = [8]>() b = RandomNormal<shape = [8]>() }"
        )
    )
    assert len({y.tobytes() for _ in range(2) for y in session.run(None, {})}) == 4


def test_a_seed_repeats_the_draws_for_any_number_of_threads():
    model = parse(f"() => (float[] y) {{ y = RandomNormal<shape = [{COUNT}]>() }}")

    def two_runs(seed, threads):
        onward.set_seed(seed)
        session = load(model, intra_op_num_threads=threads)
        return [session.run(None, {})[0].tobytes() for _ in range(2)]

    assert two_runs(7, 1) == two_runs(7, 3) != two_runs(8, 1)


def test_a_seed_attribute_repeats_from_session_to_session():
    node = "y = RandomUniform<shape = [8], seed = 5.0>()"
    np.testing.assert_array_equal(draw(node), draw(node))
