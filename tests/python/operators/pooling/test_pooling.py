"""MaxUnpool and the Lp pools."""

import pytest

from support.helpers import (
    floats,
)
from support.single_node import IMAGE, check_node, check_refused, ones, run_reference


def test_max_unpool(rng):
    inputs = [floats(rng, 2, 2, 3), rng.integers(0, 24, (2, 2, 3))]
    check_node("MaxUnpool", inputs, run_reference, kernel_shape=[2], strides=[2])


@pytest.mark.parametrize("p", [1, 2, 3])
@pytest.mark.parametrize("ceil", [0, 1])
def test_lp_pools(rng, p, ceil):
    x = floats(rng, 2, 3, 8, 7)
    window = {"kernel_shape": [3, 2], "strides": [2, 3], "pads": [1, 0, 1, 1]}
    check_node("LpPool", [x], p=p, ceil_mode=ceil, **window)
    check_node("GlobalLpPool", [x], opset=21, p=p)


@pytest.mark.parametrize(
    ("message", "op", "inputs", "attributes"),
    [
        ("each index", "MaxUnpool", [ones(1, 1, 1), [[[2]]]], {"kernel_shape": [2]}),
        ("'p'", "GlobalLpPool", [IMAGE], {"p": 0}),
    ],
)
def test_refuses(message, op, inputs, attributes):
    check_refused(message, op, inputs, **attributes)
