"""Models that are made from others, with onnxruntime's tools, and kept beside them."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

import onnx
from models import suite
from onnx import helper, numpy_helper


def derive(name: str, write: Callable[[Path], object], suffix: str = ".onnx") -> Path:
    path = suite.model_path(name).with_suffix(suffix)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            write(Path(folder) / path.name)
            (Path(folder) / path.name).replace(path)
    return path


def dynamic_int8(name: str) -> Path:
    """Quantize a model's weights to int8. Its activations are quantized as it runs."""
    from onnxruntime import quantization

    return derive(
        f"{name}-dynamic", lambda path: quantization.quantize_dynamic(suite.model_path(name), path)
    )


def static_int8(name: str) -> Path:
    """Quantize an image model to QDQ form: uint8 activations, int8 weights, a scale per filter."""
    from onnxruntime import quantization

    class Samples(quantization.CalibrationDataReader):
        seeds = iter(range(8))

        def get_next(self) -> dict[str, np.ndarray] | None:
            seed = next(self.seeds, None)
            return None if seed is None else suite.Case(name).inputs(np.random.default_rng(seed))

    def write(path: Path) -> None:
        prepared = path.with_name("prepared.onnx")
        quantization.quant_pre_process(suite.model_path(name), prepared, skip_symbolic_shape=True)
        quantization.quantize_static(
            prepared,
            path,
            Samples(),
            quantization.QuantFormat.QDQ,
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
        )

    return derive(f"{name}-qdq", write)


def weights_only(name: str, bits: int, *, in_blocks: bool) -> Path:
    """Round a model's matrices, and store them for MatMulNBits or else behind DequantizeLinear.

    Both forms have the same codes, with a scale for each 32 if they have 4 bits, and otherwise for
    each column.
    """

    def stored(node: onnx.NodeProto, w: np.ndarray) -> tuple[list[onnx.NodeProto], dict[str, Any]]:
        (depth, columns), top = w.shape, 2 ** (bits - 1)
        size = 32 if bits == 4 else 128
        blocks = w.reshape(-1, size if bits == 4 else depth, columns)
        scales = np.abs(blocks).max(1) / (top - 1)
        codes = np.rint(blocks / scales[:, None]).reshape(w.shape)
        x, names = node.input[0], [f"{node.input[1]}.{part}" for part in ("codes", "scales")]
        if in_blocks:
            codes = (codes.T + top).astype(np.uint8).reshape(columns, -1, size)
            codes = codes[..., ::2] | codes[..., 1::2] << 4 if bits == 4 else codes
            scales = np.broadcast_to(scales.T, codes.shape[:2])
            sizes = {"K": depth, "N": columns, "bits": bits, "block_size": size}
            nodes = [
                helper.make_node(
                    "MatMulNBits", [x, *names], node.output, domain="com.microsoft", **sizes
                )
            ]
        else:
            codes = codes.astype(ml_dtypes.int4 if bits == 4 else np.int8)
            form = {"axis": 0, "block_size": size} if bits == 4 else {"axis": 1}
            scales = scales if bits == 4 else scales[0]
            nodes = [helper.make_node("DequantizeLinear", names, node.input[1:], **form), node]
        return nodes, dict(zip(names, (codes, scales), strict=True))

    def write(path: Path) -> None:
        model = onnx.version_converter.convert_version(onnx.load(suite.model_path(name)), 21)
        model.ir_version = 10
        model.opset_import.add(domain="com.microsoft", version=1)
        weights = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
        nodes = []
        for node in model.graph.node:
            if node.op_type == "MatMul" and node.input[1] in weights:
                own, constants = stored(node, weights.pop(node.input[1]))
                nodes += own
                weights |= constants
            else:
                nodes.append(node)
        constants = [numpy_helper.from_array(x, key) for key, x in weights.items()]
        graph = model.graph
        graph.CopyFrom(helper.make_graph(nodes, name, graph.input, graph.output, constants))
        onnx.save(model, path)

    return derive(f"{name}-int{bits}-{'blocks' if in_blocks else 'dequantized'}", write)


def one_node() -> Path:
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 17]>
        add (float[n] a, float[n] b) => (float[n] y) { y = Add(a, b) }""")
    return derive("one-node", lambda path: onnx.save(model, path))
