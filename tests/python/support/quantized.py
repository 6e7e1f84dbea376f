"""What the tests of quantized operators share."""

import numpy as np
from onnx.reference import ReferenceEvaluator

from onnx import helper, numpy_helper
from support.helpers import LEVELS, assert_close, launched, load, run_onnxruntime

BYTES = (np.uint8, np.int8)


def codes(rng, dtype, *shape, limit=256):
    """A `limit` of 64 keeps weights small enough for onnxruntime, which saturates without VNNI."""
    info = np.iinfo(dtype)
    return rng.integers(max(info.min, -limit), min(info.max + 1, limit), shape).astype(dtype)


def scales(rng, *shape):
    return rng.uniform(0.01, 0.05, shape).astype(np.float32)


def model_of(nodes, inputs, constants, outputs, opset=21):
    def declare(name, value):
        dtype = helper.np_dtype_to_tensor_dtype(value.dtype)
        return helper.make_tensor_value_info(name, dtype, value.shape)

    graph = helper.make_graph(
        nodes,
        "main",
        [declare(name, value) for name, value in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def one_node(op, values, *, fed=(0,), outputs=1, opset=21, **attributes):
    """Return a model of one node, and its feeds.

    The `values` whose positions are in `fed` are inputs, and the others are constants.
    """
    domain, _, op = op.rpartition(".")
    named = {i: (f"x{i}", np.asarray(value)) for i, value in enumerate(values) if value is not None}
    inputs = dict(pair for i, pair in named.items() if i in fed)
    constants = dict(pair for i, pair in named.items() if i not in fed)
    results = [f"y{i}" for i in range(outputs)]
    names = [f"x{i}" if i in named else "" for i in range(len(values))]
    node = helper.make_node(op, names, results, domain=domain, **attributes)
    return model_of([node], inputs, constants, results, opset), inputs


def run(model, inputs):
    return load(model).run(None, inputs)


def assert_gives(model, inputs, expected):
    """Assert that a model gives exactly these outputs, both optimized and not."""
    for level in LEVELS:
        for got, want in zip(load(model, level).run(None, inputs), expected, strict=True):
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            np.testing.assert_array_equal(got.astype(np.float64), want.astype(np.float64))


def check_reference(model, inputs):
    assert_gives(model, inputs, ReferenceEvaluator(model).run(None, inputs))


def check_onnxruntime(model, inputs, *, steps=0, tolerance=1e-5):
    """Compare with onnxruntime, and return the operators that the optimized run launches.

    Quantized values may differ by up to `steps`.
    """
    expected = run_onnxruntime(model, inputs)
    for level in LEVELS:
        session = load(model, level)
        for got, want in zip(session.run(None, inputs), expected, strict=True):
            if steps and want.dtype in BYTES:
                assert (got.dtype, got.shape) == (want.dtype, want.shape)
                np.testing.assert_allclose(got.astype(int), want.astype(int), rtol=0, atol=steps)
            else:
                assert_close([got], [want], tolerance)
    return " ".join(launched(session, inputs))
