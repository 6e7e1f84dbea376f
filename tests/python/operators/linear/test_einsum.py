"""Einsum, against numpy."""

import numpy as np
import pytest

from support.helpers import LEVELS, assert_close, f32, floats, load, one_node, parse
from support.single_node import check_node, check_refused


def check_einsum(equation, inputs):
    expected = [np.asarray(np.einsum(equation, *inputs))]
    check_node("Einsum", inputs, lambda *_: expected, 1e-4, None, equation=equation)


def test_a_summed_label_broadcasts():
    check_einsum("ij,ij->", [f32([[1, 2]]), f32([[10], [100]])])


@pytest.mark.parametrize(
    "equation",
    ["ij,jk->ik", "ij,ji->", "bij,bij->b", "ijk,jkl->il", "ij,jk,kj->i", "iij,ij->j", "ij,ij->ij"],
)
def test_size_one_broadcasts_on_any_label(rng, equation):
    for _ in range(6):
        inputs = []
        for term in equation.partition("->")[0].split(","):
            sizes = {label: rng.choice([1, 2 + ord(label) % 3]) for label in sorted(set(term))}
            inputs.append(np.abs(floats(rng, *(sizes[label] for label in term))))
        check_einsum(equation, inputs)


@pytest.mark.parametrize("equation", ["ij,ij->", "ij,ij->i", "ij,ij->ij"])
def test_other_sizes_must_agree(rng, equation):
    inputs = [floats(rng, 2, 3), floats(rng, 3, 2)]
    check_refused("cannot broadcast", "Einsum", inputs, equation=equation)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("...ij,...jk->...ik", [(5, 1, 2, 3), (4, 3, 2)]),
        ("...i,i", [(2, 3, 4), (4,)]),
        ("a...b,...b->...a", [(2, 3, 4), (4,)]),
        ("...ii->...i", [(2, 3, 3)]),
    ],
)
def test_an_ellipsis_needs_no_rank_at_load(rng, equation, shapes):
    check_einsum(equation, [floats(rng, *shape) for shape in shapes])


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("iij,jk,kl->li", [(3, 3, 4), (4, 2), (2, 5)]),
        ("ab,cd->dacb", [(2, 3), (4, 5)]),
        ("Ba,aB", [(2, 3), (3, 2)]),
        ("iii->", [(3, 3, 3)]),
        ("abc,bd->d", [(2, 3, 4), (3, 5)]),
    ],
)
def test_einsum(rng, equation, shapes):
    inputs = [floats(rng, *shape) for shape in shapes]
    model, fed = one_node("Einsum", inputs, domain="", equation=equation)
    for level in LEVELS:
        assert_close(
            load(model, level).run(None, fed), [np.asarray(np.einsum(equation, *inputs))], 1e-4
        )


def test_einsum_of_many_inputs():
    """Work that grew as the cube of the number of inputs would take minutes."""
    count = 20_000
    equation = ",".join("i" * count) + "->i"
    node = f"""y = Einsum<equation = "{equation}">({",".join("x" * count)})"""
    model = parse(f"(float[3] x) => (float[] y) {{ {node} }}")
    assert_close(load(model).run(None, {"x": np.float32([-1, 0, 1])}), [np.float32([1, 0, 1])])
