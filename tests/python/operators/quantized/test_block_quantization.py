"""Products and gathers over weights that are quantized in blocks, against onnxruntime."""

import numpy as np
import onward
import pytest
from onward import training

import onnx
from onnx import TensorProto, helper
from support.helpers import (
    assert_close,
    check,
    cosine,
    floats,
    load,
    one_node,
    run_onnxruntime,
)


def codes(rng, *shape):
    return rng.integers(0, 256, shape, np.uint8)


def n_bits(rng, rows, bits=4, block=32, zeros=None, k=100, n=21, dtype=np.float32, **attributes):
    blocks = -(-k // block)
    points = {
        None: None,
        "packed": codes(rng, n, -(-blocks * bits // 8)),
        "float": rng.uniform(0, 2**bits, (n, blocks)).astype(dtype),
    }
    x, scales, bias = (
        floats(rng, *shape).astype(dtype) for shape in ((2, rows, k), (n, blocks), (n,))
    )
    inputs = [x, codes(rng, n, blocks, block * bits // 8), scales, points[zeros], None, bias]
    constants = [i for i in range(1, 6) if inputs[i] is not None]
    return one_node(
        "MatMulNBits",
        inputs,
        constants=constants,
        K=k,
        N=n,
        bits=bits,
        block_size=block,
        **attributes,
    )


@pytest.mark.parametrize("rows", [0, 1, 7])
@pytest.mark.parametrize(
    ("bits", "zeros"), [*((b, z) for b in (2, 4, 8) for z in (None, "packed")), (4, "float")]
)
def test_matmul_n_bits(bits, zeros, rows, rng):
    for block in (16, 32, 128):
        assert check(*n_bits(rng, rows, bits, block, zeros)) == "BlockLinear" * (rows > 0)


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_only_accuracy_level_4_rounds_the_input(bits, rng):
    model, fed = n_bits(rng, 5, bits, k=256)
    (exact,) = load(model).run(None, fed)
    for level in range(1, 5):
        model.graph.node[0].attribute.append(helper.make_attribute("accuracy_level", level))
        (y,) = load(model).run(None, fed)
        assert np.array_equal(y, exact) == (level < 4)
        assert cosine(y, exact) > 0.9999
        assert cosine(y, run_onnxruntime(model, fed)[0]) > 0.9999
        model.graph.node[0].attribute.pop()


def test_matmul_n_bits_in_float16_with_groups_or_with_fed_weights(rng):
    assert "BlockLinear" in check(*n_bits(rng, 3, dtype=np.float16), tolerance=2e-3)
    inputs = [floats(rng, 3, 64), codes(rng, 5, 2, 16), floats(rng, 10), codes(rng, 5)]
    sizes = {"K": 64, "N": 5, "block_size": 32}
    assert "DequantizeBlocks" in check(*one_node("MatMulNBits", inputs, **sizes))
    groups = rng.permutation(np.arange(64, dtype=np.int32) // 32)
    # The reference is the definition, since onnxruntime 1.32 gives something else for these groups.
    model, fed = one_node("MatMulNBits", [*inputs, groups], constants=(1, 2, 3, 4), **sizes)
    weights, zeros = (np.stack([x & 15, x >> 4], -1).reshape(5, -1) for x in inputs[1::2])
    weights = (np.float32(weights) - zeros[:, groups]) * inputs[2].reshape(5, 2)[:, groups]
    assert_close(load(model).run(None, fed), [inputs[0] @ weights.T])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"K": 96}, "expected B to have 240"),
        ({"bits": 3}, "2, 4 or 8"),
        ({"block_size": 24}, "power of two"),
        ({"N": -1}, "above 0"),
    ],
)
def test_matmul_n_bits_checks_its_sizes(change, message, rng):
    inputs = [floats(rng, 3, 64), codes(rng, 5, 2, 16), floats(rng, 10)]
    model, _ = one_node(
        "MatMulNBits", inputs, constants=(1, 2), **{"K": 64, "N": 5, "block_size": 32} | change
    )
    with pytest.raises(onward.errors.InvalidGraph, match=message):
        load(model)


def test_an_adapter_trains_through_frozen_quantized_weights(rng):
    model, _ = n_bits(rng, 1, zeros="packed", k=40, n=6)
    model.graph.input[0].name = "x"
    model.graph.initializer.append(onnx.numpy_helper.from_array(floats(rng, 40, 40), "adapter"))
    model.graph.node.insert(0, helper.make_node("MatMul", ["x", "adapter"], ["x0"]))
    trainer = training.Trainer(model, "mse")
    assert set(trainer.parameters()) == {"adapter", "x5"}

    batch = {"x": floats(rng, 2, 3, 40), "labels": floats(rng, 2, 3, 6)}
    (y,) = run_onnxruntime(model, {"x": batch["x"]})
    del model.graph.node[0]
    model.graph.input[0].name = "x0"
    unit, zero = run_onnxruntime(model, {"x0": np.float32([np.eye(40), np.zeros((40, 40))])})[0]
    dy = 2 * (y - batch["labels"]).reshape(6, 6) / y.size
    expected = batch["x"].reshape(6, 40).T @ dy @ (unit - zero).T
    assert_close([trainer.gradients(batch)["adapter"]], [expected], 1e-4)


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_gather_from_packed_bytes(bits, has_zeros, rng):
    zeros = codes(rng, 9, -(-3 * bits // 8)) if has_zeros else None
    inputs = [codes(rng, 9, 96 * bits // 8), np.array([[8, -1], [0, 3]]), floats(rng, 9, 3), zeros]
    constants = (0, 2, 3) if has_zeros else (0, 2)
    assert "DequantizeBlocks" in check(
        *one_node("GatherBlockQuantized", inputs, constants=constants, bits=bits, block_size=32)
    )


@pytest.mark.parametrize("dtype", [TensorProto.INT4, TensorProto.UINT4])
@pytest.mark.parametrize(("gather_axis", "quantize_axis"), [(0, 1), (1, 0), (1, 1)])
def test_gather_from_four_bit_types(dtype, gather_axis, quantize_axis, rng):
    shape = (2, 40) if quantize_axis == 0 else (20, 3)
    numbers = helper.tensor_dtype_to_np_dtype(dtype)
    data, zeros = (rng.integers(0, 8, each).astype(numbers) for each in ((20, 40), shape))
    inputs = [data, np.int32([[19, 2, 0]]), floats(rng, *shape), zeros]
    axes = {"gather_axis": gather_axis, "quantize_axis": quantize_axis}
    check(*one_node("GatherBlockQuantized", inputs, constants=(0, 2, 3), block_size=16, **axes))
