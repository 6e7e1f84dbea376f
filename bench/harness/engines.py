"""Opening a model in Onward and in its peers, on equal terms."""

import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

Inputs = dict[str, Any]


def open_session(engine: str, model: Path | bytes, threads: int, **settings: str) -> Any:
    """Open a model in "onward" or "onnxruntime", leaving all other options at their defaults."""
    module = importlib.import_module(engine)
    options = module.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    for name, value in settings.items():
        setattr(options, name, value)
    return module.InferenceSession(model, options, providers=["CPUExecutionProvider"])


@contextmanager
def instruction_set(name: str) -> Iterator[None]:
    """Limit the Onward sessions that are opened within the block to this instruction set."""
    before = os.environ.get("ONWARD_ISA", "")
    os.environ["ONWARD_ISA"] = name
    try:
        yield
    finally:
        os.environ["ONWARD_ISA"] = before


def import_openvino() -> ModuleType:
    # This keeps OpenVINO from sending telemetry.
    sys.modules.setdefault("openvino_telemetry", None)
    return importlib.import_module("openvino")


class OpenVinoSession:
    """A model compiled for the exact shapes of `inputs`, which is how OpenVINO is fastest."""

    def __init__(self, path: Path, threads: int, inputs: Inputs) -> None:
        core = import_openvino().Core()
        model = core.read_model(path)
        model.reshape({name: list(array.shape) for name, array in inputs.items()})
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            "INFERENCE_PRECISION_HINT": "f32",
        }
        self.request = core.compile_model(model, "CPU", settings).create_infer_request()

    def run(self, _: None, inputs: Inputs) -> list[Any]:
        return list(self.request.infer(inputs, share_inputs=True, share_outputs=True).values())
