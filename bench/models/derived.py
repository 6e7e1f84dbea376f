"""Models that are made from others, with onnxruntime's tools, and kept beside them."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

import onnx
from models import suite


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


def one_node() -> Path:
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 17]>
        add (float[n] a, float[n] b) => (float[n] y) { y = Add(a, b) }""")
    return derive("one-node", lambda path: onnx.save(model, path))
