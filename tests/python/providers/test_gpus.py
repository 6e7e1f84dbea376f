"""The GPU providers, on PoCL and on a double of CUDA. Each runs in processes of its own."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from support.device_checks import CHECKS, assert_checks_pass, assert_node_tests_pass
from support.gpus import (
    CUDA,
    DOUBLE,
    OPENCL,
    on_cuda_double,
    on_pocl,
    run_onward,
    run_python,
    run_together,
)
from support.paths import ROOT, RUNNER
from support.ranks import run_job
from training.on_ranks import failing_gpu_job

CASES_ON_DEVICE = 1678
"""This many node tests run wholly on CUDA or OpenCL. A new kernel raises the count."""


@pytest.fixture(scope="module")
def double(tmp_path_factory):
    return on_cuda_double(tmp_path_factory.mktemp("double"))


def test_onnxs_cases_on_pocl():
    assert_node_tests_pass(OPENCL, on_pocl(), CASES_ON_DEVICE)


@pytest.mark.full
@pytest.mark.parametrize("capability", ["80", "90"])
def test_onnxs_cases_on_the_cuda_double(capability, double):
    assert_node_tests_pass(CUDA, double | {"DOUBLE_DEVICES": capability}, CASES_ON_DEVICE)


def workers(results, case):
    """Count a float32 case's nodes by operator, and by the library or kernel that ran them."""
    (result,) = (x for x in results if (x["name"], x["dtype"]) == (case, "float32"))
    return {(x["op"], *x["by"], x["refusal"]): x["nodes"] for x in result["work"]}


def test_the_check_command_passes_and_has_nvrtc_compile_every_kernel(double):
    check = [sys.executable, "-m", "onward", "check", "--quick", "--json"]
    jobs = [([*check, "opencl"], on_pocl())]
    jobs += [([*check, "cuda", "--device", device], double) for device in "01"]
    for (status, output), library in zip(
        run_together(*jobs), ("CLBlast", "cuBLASLt", "cuBLASLt"), strict=True
    ):
        results = json.loads(output)["results"]
        assert [each for each in results if each["failure"]] == []
        assert (status, len(results)) == (0, 36)
        irregular = "a library needs matrices that lie one stride apart"
        assert workers(results, "products") == {
            ("Product", library, ""): 4,
            ("Product", "onward_general_product", irregular): 1,
        }
        assert (
            "MatMulNBits",
            "onward_dequantize_blocks",
            library,
            "onward_add_bias",
            "",
        ) in workers(results, "4-bit weights")
    convolutions = workers(results, "convolutions")
    assert convolutions["Conv", "cuDNN", ""] == 2
    assert convolutions["Conv", "onward_convolution", "cuDNN pads both ends of an axis alike"] == 1

    # This clears and copies, which no operator does.
    script = """import numpy as np, onward
for device in (0, 1):
    x, y = (onward.OrtValue.ortvalue_from_numpy(np.ones(3), "cuda", device) for _ in "xy")
    x.update_inplace(y)"""
    assert run_together(([sys.executable, "-c", script], double)) == [(0, "")]
    sources = "".join(path.read_text() for path in ROOT.glob("src/providers/gpu/**/*.cpp"))
    naming = r'(?:[Tt]ask|start|pool|indexed|_entries)\([\w\s,?]*"(\w+)"(?: : "(\w+)")?'
    kernels = {name for names in re.findall(naming, sources) for name in names if name}
    assert len(kernels) > 40
    compiled = set((double["DOUBLE_FOLDER"] / "compiled.txt").read_text().splitlines())
    assert compiled == {f"onward_{name} {target}" for name in kernels for target in (80, 90)}


def test_the_native_self_check_says_what_did_the_work():
    command = [RUNNER, "--self-check", "--quick", "--provider", OPENCL]
    ((status, output),) = run_together((command, on_pocl()))
    assert status == 0
    assert "   4 Product by CLBlast\n" in output
    assert "Product by onward_product: CLBlast is used for float32 alone\n" in output


def test_sessions_generation_and_training(double):
    common = ["sessions", "binding", "generation", "training"]
    assert_checks_pass((common, on_pocl()), ([*common, "cuda_driver"], double), marker="not full")


@pytest.mark.full
def test_random_graphs_and_real_models(double):
    models = ["real_models", "pretrained_models"]
    assert_checks_pass((models, on_pocl()), (["graphs"], double), marker="full")


def test_the_graph_checks_fail_if_nothing_runs_on_the_device(tmp_path):
    flags = ["-m", "pytest", "-q", "-m", "full", "-k", "part0", CHECKS / "check_graphs.py"]
    status, output = run_python(*flags, ONWARD_TEST_PROVIDER=CUDA, ONWARD_LIBRARY_PATH=tmp_path)
    assert status == 1
    assert len(re.findall(r"(?m)^E +AssertionError: only 0 of \d+ ran a node on", output)) == 2


def test_a_rank_whose_peer_fails_can_clean_up(double):
    environment = double | {"ONWARD_LIBRARY_PATH": f"{DOUBLE}:"}
    output = run_job("-n", 2, sys.executable, failing_gpu_job.__file__, **environment)[1]
    assert "rank 0 has cleaned up" in output, output
    assert "CUDA was misused" not in output
    assert "rank 0 made 1 keys" in output
    assert "rank 1 made 0 keys" in output


@pytest.fixture(scope="module")
def faulty_opencl(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faulty")
    flags = ["-shared", "-fPIC", "-Wl,--no-as-needed", "-l:libOpenCL.so.1"]
    source = ROOT / "tests/gpu/faulty_opencl.c"
    subprocess.run(["cc", source, *flags, "-o", folder / "libOpenCL.so.1"], check=True)
    return on_pocl() | {"ONWARD_LIBRARY_PATH": f"{folder}:"}


def test_a_broken_opencl_driver_hides_no_other(faulty_opencl):
    output = run_onward("providers", OPENCL_FAULT="platform", **faulty_opencl)[1]
    assert f"{OPENCL}: available" in output
    assert "Warning: Broken is left out: OpenCL's list of devices failed with error -30" in output


def test_a_driver_that_crashes_does_not_end_a_listing(faulty_opencl):
    status, output = run_onward("providers", OPENCL_FAULT="crash", **faulty_opencl)
    assert (status, "Reason: a driver crashed or hung" in output) == (0, True)


def test_a_kernel_that_opencl_allows_too_few_threads_is_explained(faulty_opencl):
    script = "import onward; onward.OrtValue.ortvalue_from_shape_and_type([4], 'f', 'opencl')"
    output = run_python("-c", script, OPENCL_FAULT="groups", **faulty_opencl)[1]
    assert (
        "onward_clear needs groups of 256 threads, but this OpenCL device allows it 128" in output
    )


def test_the_extra_for_old_gpus_has_a_cudnn_that_knows_them():
    extra = re.search(r"(?m)^cuda12 = (.*)", (ROOT / "pyproject.toml").read_text())[1]
    (cudnn,) = (Requirement(each) for each in json.loads(extra) if "cudnn" in each)
    assert [*cudnn.specifier.filter(["9.10.2.21", "9.11.0.98"])] == ["9.10.2.21"]


@pytest.mark.parametrize("api", ["CUDA", "OPENCL"])
def test_our_declarations_match_the_vendors_headers(api):
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "include"
    if api == "CUDA" and not (toolkit / "cudnn.h").exists():
        pytest.skip("it needs the headers of the CUDA toolkit and of cuDNN")
    flags = ["-std=c++20", "-fsyntax-only", "-w", f"-DCHECK_{api}", f"-I{ROOT}/src"]
    flags += [f"-I{toolkit}"] if api == "CUDA" else []
    subprocess.run(["c++", *flags, ROOT / "tests/declarations/gpu.cpp"], check=True)
