"""onnxruntime's operators for recurrent layers, and those around them."""

import numpy as np
import pytest

from support.helpers import check, floats, one_node
from support.single_node import check_node


@pytest.mark.parametrize("rule", ["linear", "gated", "delta", "gated_delta"])
@pytest.mark.parametrize(
    ("queries", "keys", "heads", "decays"), [(4, 2, 2, 1), (2, 2, 4, 1), (2, 2, 2, 8)]
)
def test_linear_attention(rule, queries, keys, heads, decays, rng):
    inputs = [floats(rng, 2, 5, queries * 8), floats(rng, 2, 5, keys * 8) / 3]
    inputs += [floats(rng, 2, 5, heads * 6), floats(rng, 2, heads, 8, 6)]
    inputs.append(-abs(floats(rng, 2, 5, heads * decays)) if "gated" in rule else None)
    inputs.append(rng.random((2, 5, heads), np.float32) if "delta" in rule else None)
    settings = {"q_num_heads": queries, "kv_num_heads": heads, "update_rule": rule}
    check_node("com.microsoft.LinearAttention", inputs, outputs=2, **settings)


@pytest.mark.parametrize("settings", [{}, {"activation": "silu", "dilation": 2}])
def test_causal_conv(settings, rng):
    state = floats(rng, 2, 6, 3 * settings.get("dilation", 1))
    inputs = [floats(rng, 2, 6, 5), floats(rng, 6, 1, 4), floats(rng, 6), state]
    check(*one_node("CausalConvWithState", inputs, 2, constants=(1, 2), ndim=1, **settings))


def test_gates(rng):
    x, y, gate = (floats(rng, 2, 3, 8) for _ in range(3))
    inputs = [x, floats(rng, 8), floats(rng, 8), y]
    check_node("com.microsoft.LinearAttentionGate", inputs, outputs=2, narrow=(1, 2))
    check_node("com.microsoft.GatedAdd", [x, y, gate[..., :1]])
    for activation in ("silu", "sigmoid"):
        check_node("com.microsoft.GatedRMSNorm", [x, floats(rng, 4), gate], activation=activation)


@pytest.mark.parametrize("layout", [0, 1])
def test_rotary_embedding_with_three_positions(layout, rng):
    inputs = [floats(rng, 2, 5, 48), rng.integers(9, size=(3, 2, 5)), *floats(rng, 2, 9, 8)]
    settings = {"num_heads": 2, "rotary_embedding_dim": 16, "mrope_section": [4, 3, 1]}
    check_node("com.microsoft.MRotaryEmbedding", inputs, mrope_layout=layout, **settings)
