"""Building small models, and comparing Onward with the references."""

import re
from pathlib import Path

import numpy as np
import onnx.parser
import onnxruntime
import onward
from onward import _core

from onnx import numpy_helper

LEVELS = (
    onward.GraphOptimizationLevel.ORT_DISABLE_ALL,
    onward.GraphOptimizationLevel.ORT_ENABLE_ALL,
)


def resident_mib():
    return int(re.findall(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def parse(graph, opset=17, **weights):
    """Make a model from a graph in ONNX's text format. Keyword arguments become initializers."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>\n'
    model = onnx.parser.parse_model(f"{header}main {graph}")
    for name, value in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return model


def one_node(op, inputs, outputs=1, constants=(), domain="com.microsoft", **attributes):
    """Return a model of one node, and its feeds.

    `inputs` are arrays, or None where one is absent. Those whose positions are in `constants`
    become initializers.
    """
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    fed = {
        n: x for i, (n, x) in enumerate(zip(names, inputs, strict=True)) if n and i not in constants
    }
    results = outputs if isinstance(outputs, list) else [f"y{i}" for i in range(outputs)]
    model = parse("() => () {}", **{names[i]: inputs[i] for i in constants})
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    model.graph.node.append(onnx.helper.make_node(op, names, results, domain=domain, **attributes))
    model.graph.output.extend(
        onnx.helper.make_empty_tensor_value_info(name) for name in results if name
    )
    for name, x in fed.items():
        element = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, element, [None] * x.ndim))
    return model, fed


def with_domain(model, domain="com.example"):
    model.opset_import.append(onnx.helper.make_opsetid(domain, 3))
    return model


def floats(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


def f32(value):
    return np.array(value, np.float32)


def i32(value):
    return np.array(value, np.int32)


def load(model, level=LEVELS[1], **options):
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onward.InferenceSession(
        source, onward.SessionOptions(graph_optimization_level=level, **options)
    )


def run_onnxruntime(model, inputs):
    """Run a model on onnxruntime with its rewrites off, since some of them are wrong."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options).run(None, inputs)


def assert_close(actual, expected, tolerance=1e-5):
    """The tolerance is a share of the largest finite number in each output."""
    assert len(actual) == len(expected)
    for got, want in zip(actual, expected, strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if want.dtype.kind == "f":
            scale = np.abs(want[np.isfinite(want)]).max(initial=0)
            np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * float(scale))
        else:
            np.testing.assert_array_equal(got, want)


def cosine(a, b):
    a, b = a.astype(float).ravel(), b.astype(float).ravel()
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def launched(session, inputs):
    """Return the operators that a run really launches, in order."""
    profile = _core.Profile()
    session._session.run(None, inputs, profile)
    return [event["op"] for event in profile.events()]


def check(model, inputs, tolerance=1e-5):
    """Compares with onnxruntime, optimized and not. Returns what the optimized run launches."""
    expected = run_onnxruntime(model, inputs)
    for level in LEVELS:
        session = load(model, level)
        assert_close(session.run(None, inputs), expected, tolerance)
    return " ".join(launched(session, inputs))
