"""The GPU providers, on PoCL and on a double of CUDA. Each runs in processes of its own."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from device_checks import assert_checks_pass, assert_node_tests_pass
from gpus import CUDA, OPENCL, ROOT, on_cuda_double, on_pocl, run_together


@pytest.fixture(scope="module")
def double(tmp_path_factory):
    return on_cuda_double(tmp_path_factory.mktemp("double"))


def test_onnxs_cases_on_pocl():
    assert_node_tests_pass(OPENCL, on_pocl())


@pytest.mark.full
@pytest.mark.parametrize("capability", ["80", "90"])
def test_onnxs_cases_on_the_cuda_double(capability, double):
    assert_node_tests_pass(CUDA, double | {"DOUBLE_DEVICES": capability})


def test_the_check_command_passes_and_has_nvrtc_compile_every_kernel(double):
    check = [sys.executable, "-m", "onward", "check", "--quick", "--json"]
    jobs = [([*check, "opencl"], on_pocl())]
    jobs += [([*check, "cuda", "--device", device], double) for device in "01"]
    for status, output in run_together(*jobs):
        results = json.loads(output)["results"]
        assert [each for each in results if each["failure"]] == []
        assert (status, len(results)) == (0, 35)

    # This clears and copies, which no operator does.
    script = """import numpy as np, onward
for device in (0, 1):
    x, y = (onward.OrtValue.ortvalue_from_numpy(np.ones(3), "cuda", device) for _ in "xy")
    x.update_inplace(y)"""
    assert run_together(([sys.executable, "-c", script], double)) == [(0, "")]
    sources = "".join(path.read_text() for path in ROOT.glob("src/providers/gpu/**/*.cpp"))
    naming = r'(?:[Tt]ask|start|pool|indexed|_entries)\([\w\s,?]*"([a-z_]+)"(?: : "([a-z_]+)")?'
    kernels = {name for names in re.findall(naming, sources) for name in names if name}
    assert len(kernels) > 40
    compiled = set((double["DOUBLE_FOLDER"] / "compiled.txt").read_text().splitlines())
    assert compiled == {f"onward_{name} {target}" for name in kernels for target in (80, 90)}


def test_sessions_generation_and_training(double):
    common = ["sessions", "binding", "generation", "training"]
    assert_checks_pass((common, on_pocl()), ([*common, "cuda_driver"], double), marker="not full")


@pytest.mark.full
def test_random_graphs_and_real_models(double):
    assert_checks_pass((["real_models"], on_pocl()), (["graphs"], double), marker="full")


@pytest.mark.parametrize("api", ["CUDA", "OPENCL"])
def test_our_declarations_match_the_vendors_headers(api):
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "include"
    if api == "CUDA" and not (toolkit / "cudnn.h").exists():
        pytest.skip("it needs the headers of the CUDA toolkit and of cuDNN")
    flags = ["-std=c++20", "-fsyntax-only", "-w", f"-DCHECK_{api}", f"-I{ROOT}/src"]
    flags += [f"-I{toolkit}"] if api == "CUDA" else []
    subprocess.run(["c++", *flags, ROOT / "tests/declarations/gpu.cpp"], check=True)
