"""ONNX's backend tests, as folders. As a script, it writes them out and prints where they are."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import warnings
import zipfile
from pathlib import Path

import numpy as np

import onnx
from onnx import numpy_helper

LAST_WITH_PYTORCH_CASES = "1.22.0"
"""Later releases of onnx no longer ship the pytorch-converted and pytorch-operator cases."""

CASE_COUNTS = {"node": 2228, "simple": 23, "pytorch-converted": 82, "pytorch-operator": 35}
"""The pinned releases of onnx have this many cases. A test that runs fewer has lost some."""


def _serialize(value, port):
    kind = port.type.WhichOneof("value")
    if kind == "sequence_type":
        return numpy_helper.from_list(value, port.name).SerializeToString()
    if kind == "optional_type":
        return numpy_helper.from_optional(value, port.name).SerializeToString()
    if not isinstance(value, onnx.TensorProto):
        value = numpy_helper.from_array(np.asarray(value), port.name)
    return value.SerializeToString()


def _write_node_cases(root):
    from onnx.backend.test.case import node

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = node.collect_testcases(None)
    for case in cases:
        folder = root / case.name
        folder.mkdir(parents=True, exist_ok=True)
        onnx.save(case.model, folder / "model.onnx")
        (folder / "data.json").write_text(json.dumps({"rtol": case.rtol, "atol": case.atol}))
        graph = case.model.graph
        for i, (inputs, outputs) in enumerate(case.data_sets):
            data = folder / f"test_data_set_{i}"
            data.mkdir(exist_ok=True)
            for role, values, ports in (
                ("input", inputs, graph.input),
                ("output", outputs, graph.output),
            ):
                for k, (value, port) in enumerate(zip(values, ports, strict=False)):
                    (data / f"{role}_{k}.pb").write_bytes(_serialize(value, port))


def _write_pytorch_cases(root):
    with tempfile.TemporaryDirectory() as folder:
        package = f"onnx=={LAST_WITH_PYTORCH_CASES}"
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
        subprocess.run([*pip, "--only-binary=:all:", "--dest", folder, package], check=True)
        with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
            wheel.extractall(folder, [name for name in wheel.namelist() if "data/pytorch-" in name])
        for kind in (Path(folder) / "onnx/backend/test/data").iterdir():
            shutil.copytree(kind, root / kind.name)


def cases_folder():
    """Return the folder that holds all the cases, and write it if it does not exist yet."""
    cache = Path(os.environ.get("ONWARD_CACHE", "~/.cache/onward")).expanduser()
    root = cache / f"onnx-{onnx.__version__}-cases"
    if not root.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as draft:
            cases = Path(draft) / "cases"
            _write_node_cases(cases / "node")
            shutil.copytree(
                Path(onnx.__file__).parent / "backend/test/data/simple", cases / "simple"
            )
            _write_pytorch_cases(cases)
            # Another worker of a parallel run may have finished first.
            if not root.exists():
                cases.rename(root)
    return root


if __name__ == "__main__":
    print(cases_folder())
