"""Normalizations, fused and plain, against onnxruntime."""

import numpy as np
import pytest

from support.helpers import (
    check,
    floats,
    i32,
    one_node,
    parse,
)
from support.single_node import check_node


def test_fused_norms(rng):
    x, skip, vectors = (
        floats(rng, 2, 3, 8),
        floats(rng, 2, 3, 8),
        [floats(rng, 8) for _ in range(3)],
    )
    check(*one_node("SkipLayerNormalization", [x, skip, *vectors], ["y", "", "", "sum"]))
    check(*one_node("SkipSimplifiedLayerNormalization", [x, skip, vectors[0]], epsilon=0.1))
    check(*one_node("SimplifiedLayerNormalization", [x, vectors[0]], domain="", epsilon=0.1))
    ids, tables = i32([[1, 4, 0], [2, 0, 0]]), [floats(rng, 5, 8) for _ in range(3)]
    check(
        *one_node(
            "EmbedLayerNormalization",
            [ids, ids % 2, *tables, *vectors[:2], i32(ids > 0)],
            3,
            constants=range(2, 7),
        )
    )


@pytest.mark.parametrize("op", ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"])
def test_a_skip_norms_statistics(rng, op):
    check(*one_node(op, [floats(rng, 2, 3, 8), floats(rng, 2, 3, 8), floats(rng, 8)], 4))


def test_a_simplified_norms_inverse_deviation(rng):
    inputs = [floats(rng, 2, 3, 8), floats(rng, 8)]
    check(*one_node("SimplifiedLayerNormalization", inputs, 2, domain=""))


@pytest.mark.parametrize(("across", "variance"), [(0, 1), (1, 0)])
def test_mean_variance_normalization_before_opset_9(rng, across, variance):
    flags = {"across_channels": across, "normalize_variance": variance}
    check_node("MeanVarianceNormalization", [floats(rng, 2, 3, 5, 6)], opset=8, **flags)


@pytest.mark.parametrize("size", ["6, 5", "h, w"])
def test_pytorchs_export_of_a_group_norm_is_one_node(rng, size):
    model = parse(
        f"""(float[n, 12, {size}] x) => (float[] y) {{
            rows = Reshape(x, groups) unit = InstanceNormalization(rows, ones, zeros)
            shape = Shape(x) back = Reshape(unit, shape) scaled = Mul(back, scale)
            y = Add(scaled, bias) }}""",
        groups=[0, 3, -1],
        ones=np.ones(3, "f"),
        zeros=np.zeros(3, "f"),
        scale=floats(rng, 12, 1, 1),
        bias=floats(rng, 12, 1, 1),
    )
    assert check(model, {"x": 100 + floats(rng, 2, 12, 6, 5)}, 1e-4) == "GroupNorm"
