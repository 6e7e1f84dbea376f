"""RotaryEmbedding of the com.microsoft domain, against onnxruntime."""

import numpy as np
import pytest

from support.helpers import (
    check,
    floats,
    one_node,
)


def angles(rng, pairs):
    table = rng.uniform(0, 6, (40, pairs)).astype(np.float32)
    return [np.cos(table), np.sin(table)]


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize(
    ("shape", "pairs", "attributes"),
    [
        ((2, 5, 24), 4, {}),
        ((2, 3, 5, 8), 4, {}),
        ((2, 5, 24), 2, {"num_heads": 3, "rotary_embedding_dim": 4}),
    ],
)
def test_rotary_embedding(shape, pairs, attributes, interleaved, rng):
    for positions in (rng.integers(0, 40, (2, 5)), np.array([7])):
        inputs = [floats(rng, *shape), positions, *angles(rng, pairs)]
        model, fed = one_node(
            "RotaryEmbedding", inputs, constants=(2, 3), interleaved=interleaved, **attributes
        )
        assert "Rotate" in check(model, fed)
