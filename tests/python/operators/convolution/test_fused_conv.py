"""FusedConv, a convolution with a residual and an activation, against onnxruntime."""

import pytest

from support.helpers import (
    check,
    floats,
    one_node,
)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("Relu", {}),
        ("Clip", {"activation_params": [-1.0, 2.0]}),
        ("HardSigmoid", {"activation_params": [0.3, 0.4]}),
    ],
)
def test_fused_conv(rng, name, parameters):
    inputs = [
        floats(rng, 1, 2, 5, 5),
        floats(rng, 3, 2, 3, 3),
        floats(rng, 3),
        floats(rng, 1, 3, 3, 3),
    ]
    check(*one_node("FusedConv", inputs, constants=(1, 2), activation=name, **parameters))
