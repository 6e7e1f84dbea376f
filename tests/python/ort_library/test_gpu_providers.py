"""A program appends CUDA or DirectML through onnxruntime's table, on their emulations."""

import json
import os
import shutil
import subprocess

import onnx.parser
import pytest
from onward import compat

import onnx
from ort_library.libraries import CLIENTS, compile_with_headers, needs_headers
from support.gpus import CPU, CUDA, DML, INTERPRETING, on_cuda_double

pytestmark = needs_headers

MODEL = """<ir_version: 10, opset_import: ["" : 17]> main (float[4] x) => (float[4] y) {
    square = Mul(x, x)
    y = Add(square, x) }"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Return a function that runs the program on the engine in a folder."""
    folder = tmp_path_factory.mktemp("on_gpu")
    onnx.save(onnx.parser.parse_model(MODEL), folder / "model.onnx")
    library = shutil.copy(compat.library_path(), folder)
    compile_with_headers(CLIENTS / "on_gpu.cpp", library, "-o", folder / "on_gpu")

    def run_on(engine, provider, **more):
        environment = os.environ | more | {"LD_LIBRARY_PATH": f"{folder}:{engine}"}
        command = ["./on_gpu", "model.onnx", provider]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        return done.returncode, done.stdout.splitlines(), folder

    return run_on


def assert_ran_on(provider, memory, status, lines, folder):
    assert status == 0, lines
    assert lines[:2] == [f"{provider} {CPU} ", f"{memory} 2 2 12 12"]
    events = json.loads((folder / lines[2]).read_text())
    assert {each["args"]["provider"] for each in events} == {provider}


def test_cuda(run, tmp_path):
    engine = compat.library_path().parent
    assert_ran_on(CUDA, "Cuda", *run(engine, "CUDA", **on_cuda_double(tmp_path)))


def test_directml(run):
    assert_ran_on(DML, "DML", *run(INTERPRETING / "lib", "DML"))


@pytest.mark.parametrize("provider", ["CUDA", "DML"])
def test_a_provider_that_does_not_work_here_is_an_error(run, tmp_path, provider):
    engine = compat.library_path().parent
    status, (line,), _ = run(engine, provider, ONWARD_LIBRARY_PATH=str(tmp_path))
    assert status == 1
    assert "is not available" in line
