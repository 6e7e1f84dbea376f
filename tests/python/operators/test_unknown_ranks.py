"""Operators whose meaning depends on a rank that is known only when the model runs."""

import concurrent.futures

import numpy as np
import onward
import pytest
from onward import errors

from support.helpers import (
    LEVELS,
    assert_close,
    check,
    floats,
    launched,
    load,
    parse,
    run_onnxruntime,
)
from support.single_node import check_node

MS = "com.microsoft."

SQUEEZED_EINSUM = """(float[n, {}, 4] x) => (float[] y) {{
  size = Shape<start = 1, end = 2>(x)
  is_one = Equal(size, one)
  s = If(is_one) <then_branch = a () => (float[] t) {{ t = Squeeze(x, one) }},
                  else_branch = b () => (float[] e) {{ e = Identity(x) }}>
  y = Einsum<equation = "...i,ij->...j">(s, w)
}}"""
"""PyTorch exports `squeeze(1)` as this If."""


@pytest.mark.parametrize("level", LEVELS)
def test_one_session_serves_each_rank(rng, level):
    w = floats(rng, 4, 5)
    session = load(parse(SQUEEZED_EINSUM.format("m"), one=[1], w=w), level)

    def run(size):
        x = np.arange(8 * size, dtype=np.float32).reshape(2, size, 4)
        assert_close(session.run(None, {"x": x}), [(x[:, 0] if size == 1 else x) @ w])

    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        list(pool.map(run, [1, 3, 1, 2] * 3))


def test_a_rank_that_folding_settles_is_used_at_load(rng):
    model = parse(SQUEEZED_EINSUM.format(1), one=[1], w=floats(rng, 4, 5))
    assert check(model, {"x": floats(rng, 2, 1, 4)}) == "Linear"


def test_the_optimized_file_keeps_the_node(rng, tmp_path):
    model = parse(SQUEEZED_EINSUM.format("m"), one=[1], w=floats(rng, 4, 5))
    load(model, optimized_model_filepath=str(tmp_path / "saved.onnx"))
    inputs = {"x": floats(rng, 2, 1, 4)}
    assert_close(run_onnxruntime(tmp_path / "saved.onnx", inputs), run_onnxruntime(model, inputs))


def test_a_rank_that_cannot_suit_is_an_error_in_the_run(rng):
    model = parse('(float[] x) => (float[] y) { y = Einsum<equation = "...ij->...ji">(x) }')
    session = load(model)
    with pytest.raises(errors.InvalidArgument, match=r"Einsum.*rank"):
        session.run(None, {"x": floats(rng, 3)})
    assert session.run(None, {"x": floats(rng, 2, 3)})[0].shape == (3, 2)


@pytest.mark.parametrize(
    "flags", [{"transA": 1}, {"transB": 1}, {"transBatchA": 1, "transBatchB": 1}]
)
def test_fused_matmul(rng, flags):
    check_node(MS + "FusedMatMul", [floats(rng, 3, 3, 3), floats(rng, 3, 3, 3)], **flags)


@pytest.mark.parametrize("mask", [[3, 2], [[1, 1, 0], [1, 0, 0]]])
def test_attention_masks(rng, mask):
    inputs = [floats(rng, 2, 3, 8), floats(rng, 8, 24), floats(rng, 24), np.int32(mask)]
    check_node(MS + "Attention", inputs, narrow=None, num_heads=2)


def test_attention_over_a_cache(rng):
    inputs = [floats(rng, 2, 3, 8), floats(rng, 2, 2, 5, 4), floats(rng, 2, 2, 5, 4)]
    check_node(MS + "MultiHeadAttention", inputs, narrow=None, num_heads=2)


@pytest.mark.parametrize("shape", [(1, 3, 8), (1, 2, 3, 4)])
@pytest.mark.parametrize("positions", [[2], [[0, 2, 1]]])
def test_rotary_embedding(rng, shape, positions):
    inputs = [floats(rng, *shape), np.int64(positions), floats(rng, 9, 2), floats(rng, 9, 2)]
    check_node(MS + "RotaryEmbedding", inputs, narrow=None)


def test_a_quantized_pool_with_channels_last(rng):
    scale, zero = np.float32(0.5), np.uint8(3)
    x = rng.integers(0, 60, (1, 2, 2, 3), np.uint8) * np.uint8(4)
    inputs = [x, scale, zero, scale, zero]
    check_node(MS + "QLinearGlobalAveragePool", inputs, narrow=None, channels_last=1)


def test_a_quantized_product_with_a_scale_for_each_column(rng):
    a, b = rng.integers(0, 4, (2, 3), np.uint8), rng.integers(0, 4, (3, 2), np.uint8)
    one, zero = np.float32(1), np.uint8(0)
    inputs = [a, one, zero, b, np.float32([1, 2]), np.uint8([0, 0]), one, zero]
    check_node("QLinearMatMul", inputs, narrow=None)


@pytest.mark.parametrize(
    ("op", "attributes"), [("Mul", {"broadcast": 1, "axis": 1}), ("PRelu", {})]
)
@pytest.mark.parametrize("level", LEVELS)
def test_operands_that_old_opsets_align_with_the_channels(rng, op, attributes, level):
    listed = ", ".join(f"{name} = {value}" for name, value in attributes.items())
    call = f"{op}<{listed}>" if listed else op
    x, w = -np.abs(floats(rng, 2, 3, 3)), floats(rng, 3)
    model = parse(f"(float[] x) => (float[] y) {{ y = {call}(x, w) }}", 6, w=w)
    assert_close(load(model, level).run(None, {"x": x}), [x * w[:, None]])


@pytest.mark.parametrize("axis", [1, 2, -1, -2])
def test_the_output_axis_of_a_scan(rng, axis):
    model = parse(
        f"""(float[] x) => (float[] y) {{ y = Scan(x) <num_scan_inputs = 1,
          scan_output_axes = [{axis}], body = b (float[] r) => (float[] s) {{ s = Neg(r) }}> }}"""
    )
    x = floats(rng, 2, 3, 4)
    assert_close(load(model).run(None, {"x": x}), [np.moveaxis(-x, 0, axis)])


def test_the_placement_says_why(rng):
    model = parse('(float[] x) => (float[] y) { y = Einsum<equation = "...i->...">(x) }')
    session = onward.InferenceSession(model.SerializeToString())
    assert "ranks" in session.get_node_placements()[0].reason
    assert "ReduceSum" in launched(session, {"x": floats(rng, 2, 3)})
