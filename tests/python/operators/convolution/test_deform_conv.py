"""DeformConv, against onnxruntime."""

import numpy as np
import pytest

from support.helpers import (
    floats,
)
from support.single_node import (
    IMAGE,
    WILD,
    check_node,
    check_refused,
    ones,
    run_node,
)


@pytest.mark.parametrize("masked", [False, True])
def test_deform_conv(rng, masked):
    inputs = [floats(rng, 2, 4, 5, 6), floats(rng, 6, 2, 3, 2), 2 * floats(rng, 2, 24, 3, 4)]
    inputs += [floats(rng, 6), floats(rng, 2, 12, 3, 4)] if masked else []
    attributes = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 1, 0]}
    check_node("DeformConv", inputs, group=2, offset_group=2, **attributes)
    inputs[2] = rng.choice(WILD[:-1], inputs[2].shape)
    assert np.isfinite(run_node("DeformConv", inputs, group=2, offset_group=2, **attributes)).all()


def test_offsets_of_the_wrong_shape_are_refused():
    check_refused("offsets", "DeformConv", [IMAGE, ones(2, 2, 3, 3), ones(1, 18, 2, 3)])
