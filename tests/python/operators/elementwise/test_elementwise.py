"""The elementwise operators that ONNX's node tests leave out."""

import numpy as np
import pytest

from support.container_nodes import run
from support.helpers import (
    assert_close,
    check,
    floats,
    load,
    one_node,
)
from support.single_node import check_node


@pytest.mark.parametrize(
    ("op", "biases"),
    [("Gelu", 0), ("BiasGelu", 1), ("FastGelu", 0), ("FastGelu", 1), ("QuickGelu", 0)],
)
def test_gelus(rng, op, biases):
    check(*one_node(op, [floats(rng, 3, 8), *[floats(rng, 8)] * biases]))


def test_scaled_sum(rng):
    a, b = floats(rng, 2, 3), floats(rng, 2, 3)
    model, fed = one_node("ScaledSum", [a, b], scale_0=2.0, scale_1=-0.5)
    assert_close(load(model).run(None, fed), [2 * a - b / 2])


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("Affine", {"alpha": 0.5, "beta": -2.0}),
        ("ParametricSoftplus", {"alpha": 2.0, "beta": 30.0}),
        ("Scale", {"scale": 3.0}),
        ("ScaledTanh", {"alpha": 2.0, "beta": 0.3}),
        ("ThresholdedRelu", {"alpha": 0.3}),
    ],
)
def test_operators_of_old_opsets(rng, op, attributes):
    check_node(op, [floats(rng, 2, 3, 5, 6)], opset=8, **attributes)


@pytest.mark.parametrize("extreme", [2**31 - 1, 2**31, -(2**31), -(2**31) - 1, 2**62 + 1])
def test_int64_casts_to_float_on_either_side_of_int32(rng, extreme):
    x = rng.permutation([*range(-50, 50), extreme])
    (y,) = run("Cast", [x], to=1)
    np.testing.assert_array_equal(y, x.astype(np.float32))
