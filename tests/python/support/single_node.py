"""Models of one node, and the ways in which every operator is checked."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from onward import errors

from onnx import helper, numpy_helper
from support.helpers import LEVELS, assert_close, f32, load, run_onnxruntime


def ones(*shape):
    return np.ones(shape, np.float32)


IMAGE = ones(1, 2, 4, 4)
WILD = f32([np.nan, np.inf, -np.inf, 3e38, -3e38, 1e18, -1e10, 0.5])
"""An operator must survive these coordinates without reading out of bounds."""


def node_model(op, inputs, outputs=1, opset=22, known="shapes", **attributes):
    """Returns a model and its feeds. None stands for an absent input.

    `known` is what the model says of its inputs: their "shapes", "nothing" but their types, or
    their shapes and the "weights", which are all inputs after the first.
    """
    names = ["" if value is None else f"x{i}" for i, value in enumerate(inputs)]
    values = {name: np.asarray(value) for name, value in zip(names, inputs, strict=True) if name}
    feeds = {"x0": values["x0"]} if known == "weights" else values
    declared = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(x.dtype), None if known == "nothing" else x.shape
        )
        for name, x in feeds.items()
    ]
    weights = [numpy_helper.from_array(x, name) for name, x in values.items() if name not in feeds]
    results = [f"y{i}" for i in range(outputs)]
    domain, _, op = op.rpartition(".")
    node = helper.make_node(op, names, results, domain=domain, **attributes)
    untyped = [helper.make_empty_tensor_value_info(name) for name in results]
    graph = helper.make_graph([node], op, declared, untyped, weights)
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets), feeds


def run_reference(model, inputs):
    return ReferenceEvaluator(model).run(None, inputs)


def run_node(op, inputs, **options):
    model, feeds = node_model(op, inputs, **options)
    return load(model).run(None, feeds)


def check_node(op, inputs, oracle=run_onnxruntime, tolerance=2e-5, narrow=(), **options):
    """Compare a node with the oracle, with more and less known at load, and then in float64.

    The inputs whose positions are in `narrow` stay float32. If it is None, float64 is skipped.
    """
    expected = oracle(*node_model(op, inputs, **options))
    for known, level in [("shapes", 1), ("nothing", 0), ("nothing", 1), ("weights", 1)]:
        model, feeds = node_model(op, inputs, known=known, **options)
        assert_close(load(model, LEVELS[level]).run(None, feeds), expected, tolerance)
    if narrow is None:
        return
    wide = [x if i in narrow else widened(x) for i, x in enumerate(inputs)]
    assert_close(run_node(op, wide, **options), [widened(y) for y in expected], tolerance)


def widened(x):
    return x.astype(np.float64) if getattr(x, "dtype", None) == np.float32 else x


def check_refused(message, op, inputs, **options):
    """Assert that a node is refused, at load or in the run, whichever first knows enough."""
    for known in ("shapes", "nothing", "weights"):
        with pytest.raises((errors.InvalidArgument, errors.InvalidGraph), match=message):
            run_node(op, inputs, known=known, **options)


def check_threads(op, inputs, **options):
    model, feeds = node_model(op, inputs, **options)
    alone, shared = (load(model, intra_op_num_threads=n).run(None, feeds) for n in (1, 3))
    assert_close(shared, alone, 0)
