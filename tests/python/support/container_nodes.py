"""Models of one node, whose values may be sequences or maps."""

import numpy as np

from onnx import helper
from support.helpers import LEVELS, assert_close, load, run_onnxruntime


def type_of(value, shaped):
    if isinstance(value, list):
        return helper.make_sequence_type_proto(type_of(value[0], False))
    if isinstance(value, dict):
        key, item = (type_of(np.array(x), False) for x in next(iter(value.items())))
        return helper.make_map_type_proto(key.tensor_type.elem_type, item)
    dtype = np.dtype(object) if value.dtype.kind == "U" else value.dtype
    return helper.make_tensor_type_proto(
        helper.np_dtype_to_tensor_dtype(dtype), value.shape if shaped else None
    )


def feeds(inputs):
    return {f"x{i}": value for i, value in enumerate(inputs)}


def model_of(op, inputs, outputs=1, *, version=3, shaped=True, **attributes):
    """`op` may start with a domain. `version` is that of ai.onnx.ml."""
    domain, _, name = op.rpartition(".")
    results = [f"y{i}" for i in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(name, feeds(inputs), results, domain=domain, **attributes)],
        "main",
        [helper.make_value_info(x, type_of(value, shaped)) for x, value in feeds(inputs).items()],
        [helper.make_empty_tensor_value_info(y) for y in results],
    )
    opsets = [("", 21), ("ai.onnx.ml", version), ("com.microsoft", 1)]
    return helper.make_model(
        graph, ir_version=10, opset_imports=[helper.make_opsetid(*opset) for opset in opsets]
    )


def run(op, inputs, outputs=1, **attributes):
    return load(model_of(op, inputs, outputs, **attributes)).run(None, feeds(inputs))


def assert_same(actual, expected, tolerance=1e-5):
    assert type(actual) is type(expected)
    if isinstance(expected, list):
        for got, want in zip(actual, expected, strict=True):
            assert_same(got, want, tolerance)
    elif isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        assert max(abs(actual[key] - want) for key, want in expected.items()) <= tolerance
    else:
        assert_close([actual], [expected], tolerance)


def compare_model(model, inputs, tolerance=1e-5, reference=run_onnxruntime):
    expected = reference(model, inputs)
    for level in LEVELS:
        assert_same(load(model, level).run(None, inputs), expected, tolerance)


def compare(op, inputs, outputs=1, *, tolerance=1e-5, reference=run_onnxruntime, **attributes):
    """Compare with the reference, both with the inputs' shapes declared and with no rank known."""
    expected = reference(model_of(op, inputs, outputs, **attributes), feeds(inputs))
    for shaped in (True, False):
        model = model_of(op, inputs, outputs, shaped=shaped, **attributes)
        compare_model(model, feeds(inputs), tolerance, lambda *_: expected)


def strings(*items):
    return np.array(items, object)
