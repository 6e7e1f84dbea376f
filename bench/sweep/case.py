"""How a case of the sweep is written, and how it becomes a model."""

import dataclasses
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import onnx
from onnx import helper, numpy_helper

DOMAINS = {"com.microsoft": 1, "ai.onnx.preview": 1, "ai.onnx.preview.training": 1}


@dataclass(frozen=True)
class Random:
    """A tensor of uniformly random numbers, which is fed unless it is a weight."""

    shape: tuple[int, ...]
    low: float = -2
    high: float = 2
    dtype: Any = np.float32
    is_weight: bool = False

    def make(self, rng: np.random.Generator) -> np.ndarray:
        numbers = self.low + (self.high - self.low) * rng.random(self.shape, np.float32)
        if self.dtype is bool:
            return numbers > 0
        if self.dtype is str:
            return np.char.add("w", numbers.astype(int).astype(str)).astype(object)
        is_integer = "int" in np.dtype(self.dtype).name
        return np.asarray(np.floor(numbers) if is_integer else numbers).astype(self.dtype)

    def __str__(self) -> str:
        kind = "" if self.dtype is np.float32 else f"{np.dtype(self.dtype).name} "
        return "fixed " * self.is_weight + kind + ("x".join(map(str, self.shape)) or "scalar")


def fed(*shape: int, **settings: Any) -> Random:
    return Random(shape, **settings)


def positive(*shape: int, **settings: Any) -> Random:
    return Random(shape, 0.1, 0.9, **settings)


def flags(*shape: int) -> Random:
    return Random(shape, dtype=bool)


def indices(limit: int, *shape: int, dtype: Any = np.int64) -> Random:
    return Random(shape, 0, limit - 0.01 * limit**0.5, dtype)


def codes(*shape: int) -> Random:
    return Random(shape, 0, 255.5, np.uint8)


def fixed(tensor: Random) -> Random:
    return dataclasses.replace(tensor, is_weight=True)


def weights(*shape: int, dtype: Any = np.float32) -> Random:
    return Random(shape, -0.1, 0.1, dtype, True)


def signed_weights(*shape: int) -> Random:
    """These have 7 bits, since onnxruntime's sums of 8-bit ones saturate on some CPUs."""
    return Random(shape, -63, 64, np.int8, True)


@dataclass
class Case:
    """A graph, as ONNX's nodes or in its text form.

    An input is a `Random`, or else a constant, where a list means int64 or float32 numbers.
    """

    label: str
    body: list[onnx.NodeProto] | str
    inputs: dict[str, Any]
    outputs: list[str] = field(default_factory=lambda: ["y"])
    opset: int = 23
    tolerance: float | None = 1e-3
    """This is a share of the largest output. It is None where the peer's results may differ."""

    def __str__(self) -> str:
        return self.label

    def nodes(self) -> list[onnx.NodeProto]:
        if isinstance(self.body, list):
            return self.body
        return list(onnx.parser.parse_graph(f"g () => () {{ {self.body} }}").node)

    def operators(self) -> set[str]:
        return {f"{node.domain}.{node.op_type}".lstrip(".") for node in self.nodes()}

    def build(self) -> tuple[bytes, dict[str, Any]]:
        """Return the model, and what to feed it."""
        rng = np.random.default_rng(0)
        feeds, constants = {}, []
        for name, given in self.inputs.items():
            value = given.make(rng) if isinstance(given, Random) else as_array(given)
            if isinstance(given, Random) and not given.is_weight:
                feeds[name] = value
            else:
                constants.append(numpy_helper.from_array(value, name))
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in self.outputs]
        graph = helper.make_graph(self.nodes(), "case", declared, results, constants)
        ml = 5 if "ai.onnx.ml.TreeEnsemble" in self.operators() else 3
        versions = {"": self.opset, "ai.onnx.ml": ml} | DOMAINS
        opsets = [helper.make_opsetid(*each) for each in versions.items()]
        model = helper.make_model(graph, ir_version=11, opset_imports=opsets)
        return model.SerializeToString(), feeds


def as_array(constant: Any) -> np.ndarray:
    array = np.asarray(constant)
    is_plain = not isinstance(constant, np.ndarray | np.generic)
    return array.astype(np.float32) if is_plain and array.dtype == np.float64 else array


def node(
    op: str,
    *inputs: Any,
    outputs: int = 1,
    opset: int = 23,
    tolerance: float | None = 1e-3,
    **attributes: Any,
) -> Case:
    """Return the case of one node. None stands for an absent input, and "ms." for Microsoft's."""
    names = ["" if value is None else f"x{i}" for i, value in enumerate(inputs)]
    results = [f"y{i}" for i in range(outputs)]
    domain, _, kind = op.replace("ms.", "com.microsoft.").rpartition(".")
    shown = [str(x) for x in inputs if isinstance(x, Random)][:2]
    shown += [str(x) for x in inputs if isinstance(x, list | int)]
    shown += [f"{key}={value}" for key, value in attributes.items() if np.size(value) <= 6]
    return Case(
        re.sub(
            r"(?<=\d), (?=[-\d]+[],])", ",", f"{op} {', '.join(s for s in shown if len(s) < 50)}"
        ),
        [helper.make_node(kind, names, results, domain=domain, **attributes)],
        {name: value for name, value in zip(names, inputs, strict=True) if name},
        results,
        opset,
        tolerance,
    )
