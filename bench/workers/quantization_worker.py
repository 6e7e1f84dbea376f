"""Quantize a model to int8 with one tool, in this new process. Prints the seconds and the peak MiB.

The examples come from a file of pickles, one at a time. Each peer has its best settings.
"""

import contextlib
import importlib
import pickle
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import timing


class Examples:
    def __init__(self, path: str) -> None:
        self._path = Path(path)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        with self._path.open("rb") as file:
            while file.peek(1):
                yield pickle.load(file)


def with_onward(source: str, target: str, examples: Examples, count: int) -> None:
    from onward import quantization

    quantization.quantize(source, target, examples, max_examples=count)


def with_nncf(source: str, target: str, examples: Examples, count: int) -> None:
    import nncf

    import onnx

    model = onnx.load(source)
    if model.opset_import[0].version < 13:
        model = onnx.version_converter.convert_version(model, 17)
    kind = None if "resnet" in Path(source).name else nncf.ModelType.TRANSFORMER
    result = nncf.quantize(model, nncf.Dataset(examples), subset_size=count, model_type=kind)
    onnx.save(result, target)


def with_onnxruntime(source: str, target: str, examples: Examples, count: int) -> None:
    """Transformers come out best with dynamic quantization, and ResNets with static."""
    from onnxruntime import quantization

    if "resnet" not in Path(source).name:
        quantization.quantize_dynamic(source, target, per_channel=True)
        return

    class Reader(quantization.CalibrationDataReader):
        feeds = iter(examples)

        def get_next(self) -> dict[str, Any] | None:
            return next(self.feeds, None)

    quantization.quant_pre_process(source, target, skip_symbolic_shape=True)
    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(
        target, target, Reader(), per_channel=True, activation_type=unsigned
    )


TOOLS = {"onward": with_onward, "nncf": with_nncf, "onnxruntime": with_onnxruntime}

if __name__ == "__main__":
    tool, source, target, data, count = sys.argv[1:]
    importlib.import_module(tool)
    start = time.perf_counter()
    with contextlib.redirect_stdout(sys.stderr):
        TOOLS[tool](source, target, Examples(data), int(count))
    print(time.perf_counter() - start, timing.resident_mib("VmHWM"))
