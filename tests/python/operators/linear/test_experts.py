"""Mixtures of experts, against onnxruntime."""

import numpy as np
import onward
import pytest

from support.helpers import assert_close, floats, launched, load, run_onnxruntime
from support.single_node import check_node, check_refused, node_model

EXPERTS, WIDTH, INNER = 5, 64, 32
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}
FORMS = [
    {"k": 1},
    {"k": 2, "activation_type": "gelu", "normalize_routing_weights": 1},
    {"k": 5, "activation_type": "silu"},
    {"k": 2, "activation_type": "identity"},
    SWIGLU | {"k": 3, "activation_alpha": 1.7, "activation_beta": 1.0, "swiglu_limit": 0.7},
]


def moe_inputs(rng, tokens, first_rows):
    first = [floats(rng, EXPERTS, first_rows, WIDTH) / 8, floats(rng, EXPERTS, first_rows)]
    second = [floats(rng, EXPERTS, WIDTH, INNER) / 8, floats(rng, EXPERTS, WIDTH)]
    return [floats(rng, 1, tokens, WIDTH), floats(rng, tokens, EXPERTS), *first, *second]


@pytest.mark.parametrize("tokens", [1, 130])
@pytest.mark.parametrize("form", FORMS)
def test_moe(form, tokens, rng):
    inputs = moe_inputs(rng, tokens, INNER * (1 + ("swiglu_fusion" in form)))
    check_node("com.microsoft.MoE", inputs, narrow=None, **form)


def test_gates_may_be_apart_from_their_factors(rng):
    """onnxruntime's CPU kernel takes them only interleaved."""
    x, logits, first, bias, *second = moe_inputs(rng, 7, 2 * INNER)
    op, settings = "com.microsoft.MoE", SWIGLU | {"k": 2}
    expected = run_onnxruntime(*node_model(op, [x, logits, first, bias, *second], **settings))
    gates, factors = ([first[:, i::2], bias[:, i::2]] for i in (0, 1))
    halves = [np.concatenate(pair, 1) for pair in zip(gates, factors, strict=True)]
    for fusion, weights in ((0, [*gates, *second, *factors]), (2, [*halves, *second])):
        own = settings | {"swiglu_fusion": fusion}
        check_node(op, [x, logits, *weights], lambda *_: expected, narrow=None, **own)


def quantized(rng, rows, depth, bits, block_size, has_zeros):
    """Return codes, scales, packed zero points, and the weights that those stand for."""

    def packed(codes):
        codes = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, -codes.shape[-1] % (8 // bits))])
        return sum(codes[..., i :: 8 // bits] << i * bits for i in range(8 // bits)).astype(
            np.uint8
        )

    shape = (EXPERTS, rows, depth // block_size) if block_size else (EXPERTS, rows)
    codes = rng.integers(1 << bits, size=(EXPERTS, rows, depth))
    scales = floats(rng, *shape) / (4 << bits)
    zeros = rng.integers(1 << bits, size=shape) if has_zeros else np.full(shape, 1 << bits - 1)
    blocks = codes.reshape(*shape, -1)
    weights = ((blocks - zeros[..., None]) * scales[..., None]).astype(np.float32)
    return packed(codes), scales, packed(zeros) if has_zeros else None, weights.reshape(codes.shape)


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize(
    ("bits", "block_size"), [(4, 0), (4, 16), (4, 32), (8, 0), (8, 32), (2, 32)]
)
def test_quantized_moe_is_moe_of_its_weights(bits, block_size, has_zeros, rng):
    x, logits, _, first_bias, _, second_bias = moe_inputs(rng, 9, 2 * INNER)
    first = quantized(rng, 2 * INNER, WIDTH, bits, block_size, has_zeros)
    second = quantized(rng, WIDTH, INNER, bits, block_size, has_zeros)
    settings = SWIGLU | {"k": 2, "normalize_routing_weights": 1}
    plain = [x, logits, first[3], first_bias, second[3], second_bias]
    expected = run_onnxruntime(*node_model("com.microsoft.MoE", plain, **settings))
    inputs = [x, logits, *first[:2], first_bias, *second[:2], second_bias, None, None, None]
    settings |= {"expert_weight_bits": bits} | ({"block_size": block_size} if block_size else {})
    model, feeds = node_model(
        "com.microsoft.QMoE", [*inputs, first[2], second[2]], known="weights", **settings
    )
    session = load(model)
    assert_close(session.run(None, feeds), expected)
    assert launched(session, feeds).count("ExpertLinear") == 2
    if bits == 4:
        assert_close(run_onnxruntime(model, feeds), expected, 1e-3)


def test_an_expert_that_no_token_chooses_is_not_read(rng):
    inputs = moe_inputs(rng, 4, INNER)
    inputs[1][:, 3] = -99
    expected = run_onnxruntime(*node_model("com.microsoft.MoE", inputs, k=2))
    inputs[2][3] = inputs[4][3] = np.nan
    model, feeds = node_model("com.microsoft.MoE", inputs, known="weights", k=2)
    assert_close(load(model).run(None, feeds), expected)


def test_wrong_nodes_are_refused(rng):
    inputs = moe_inputs(rng, 4, INNER)
    check_refused("6", "com.microsoft.MoE", inputs, k=6)
    check_refused("'k'", "com.microsoft.MoE", inputs, k=0)
    check_refused(
        "experts' weights|reshape", "com.microsoft.MoE", [inputs[0], inputs[1][:, 1:], *inputs[2:]]
    )
    with pytest.raises(onward.errors.NotImplemented, match="use_sparse_mixer"):
        load(node_model("com.microsoft.MoE", inputs, use_sparse_mixer=1)[0])
