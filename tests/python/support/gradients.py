"""Cases for the gradient rules, and how their gradients are computed and compared.

Each family's folder under operators/ lists its cases in a `gradient_cases.py`, by calling `case`.
"""

import importlib
import zlib
from dataclasses import dataclass

import numpy as np
from onward import training

import onnx
from onnx import helper, numpy_helper
from support.helpers import LEVELS, load
from support.paths import TESTS


@dataclass
class Case:
    body: str
    given: dict
    opset: int

    def __post_init__(self):
        rng = np.random.default_rng(zlib.crc32(self.body.encode()))
        arrays = {
            name: rng.standard_normal(x) if isinstance(x, tuple) else np.asarray(x)
            for name, x in self.given.items()
        }
        self.floats = {name: x for name, x in arrays.items() if x.dtype == np.float64}
        self.constants = {name: x for name, x in arrays.items() if x.dtype != np.float64}

    def model(self, dtype, shapes="fixed"):
        """Return the case as a model whose outputs are `y` and `loss`, the sum of `y * probe`."""
        number = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        body = self.body if "y = " in self.body or "y, " in self.body else f"y = {self.body}"
        body = body.replace("{T}", "double" if dtype == np.float64 else "float")
        graph = onnx.parser.parse_graph(
            f"g () => () {{ {body} terms = Mul(y, probe) loss = ReduceSum<keepdims = 0>(terms) }}"
        )
        for name, x in self.floats.items():
            shape = x.shape if shapes == "fixed" else [None] * x.ndim
            graph.input.append(helper.make_tensor_value_info(name, number, shape))
        graph.input.append(helper.make_tensor_value_info("probe", number, None))
        graph.output.extend(helper.make_tensor_value_info(n, number, None) for n in ("y", "loss"))
        graph.initializer.extend(numpy_helper.from_array(x, n) for n, x in self.constants.items())
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


_CASES = []

WINDOWS = (
    "pads = [1, 1, 1, 1]",
    "strides = [2, 3], pads = [0, 2, 1, 0]",
    "dilations = [2, 1], pads = [1, 0, 2, 1]",
    'strides = [2, 2], auto_pad = "SAME_UPPER"',
    'strides = [2, 1], auto_pad = "SAME_LOWER"',
    'strides = [3, 2], auto_pad = "VALID"',
)
"""Convolutions and pools are both tested with these attributes."""


def case(body, opset=22, **given):
    """Add a small graph that computes `y`, written in ONNX's text format.

    In `given`, a tuple stands for normal random numbers of that shape. Those, and any float64
    array, get a gradient. Other arrays, and lists of integers, are constants. In `body`, `{T}`
    stands for the type of the floats.
    """
    _CASES.append(Case(body, given, opset))


def all_cases():
    """Return the cases of every family."""
    for path in sorted(TESTS.glob("operators/*/gradient_cases.py")):
        importlib.import_module(f"operators.{path.parent.name}.gradient_cases")
    return _CASES


def between(low, high, *shape):
    return np.random.default_rng(shape).uniform(low, high, shape)


def with_zeros(*shape):
    """Return numbers with two zeros in the first row, and one in the second."""
    x = between(0.5, 1.5, *shape)
    x[0, 1] = x[0, 2] = x[1, 1] = 0
    return x


def inputs_of(case, rng, dtype=np.float64):
    inputs = {name: x.astype(dtype) for name, x in case.floats.items()}
    y, _ = load(case.model(dtype)).run(None, inputs | {"probe": np.zeros((), dtype)})
    return inputs | {"probe": rng.standard_normal(y.shape).astype(dtype)}


def exact_gradients(case, inputs, shapes="fixed", level=LEVELS[1]):
    model = training.gradient_model(case.model(np.float64, shapes), "loss", list(case.floats))
    wide = {name: x.astype(np.float64) for name, x in inputs.items()}
    return load(model, level).run(None, wide)[2:]


def assert_near(actual, expected, tolerance):
    scale = max(1, *(np.abs(x).max(initial=0) for x in expected))
    for got, want in zip(actual, expected, strict=True):
        assert got.shape == want.shape
        np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * scale, equal_nan=False)
